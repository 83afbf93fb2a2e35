"""Every package that is imported is declared, so that none is there only because another brings it."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
SOURCE_FOLDERS = PYPROJECT["tool"]["setuptools"]["package-dir"].values()

# The peer benchmark runs this file in a virtual environment of its own, where it installs a pinned Inspect.
RUN_ELSEWHERE = ROOT / "tests/benchmarks/clients/inspect_task.py"


def normalized(requirement):
    """The distribution that a requirement names, spelt as the packaging standards compare it."""
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def undeclared(folders, extras):
    """Each module that these folders import and no requirement provides, with a file that imports it."""
    requirements = [*PYPROJECT["project"]["dependencies"], *(r for extra in extras for r in EXTRAS[extra])]
    declared = set(map(normalized, requirements))
    providers = packages_distributions()
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py") if path != RUN_ELSEWHERE]
    # A plug-in package that the tests keep and install is ours too.
    ours = {"driftlab", *folders, *(path.parent.name for path in paths if "tests" in folders)}
    return {
        module: str(path.relative_to(ROOT))
        for path in paths
        for module in set(imports(path)) - sys.stdlib_module_names - ours
        if declared.isdisjoint(map(normalized, providers.get(module, [module])))
    }


def test_the_source_imports_only_what_a_user_can_install():
    assert undeclared(SOURCE_FOLDERS, EXTRAS.keys() - {"test", "lint"}) == {}


def test_the_tests_import_only_what_is_declared():
    assert undeclared(["tests"], EXTRAS.keys() - {"lint"}) == {}


def test_an_import_is_noticed_when_its_extra_is_left_out():
    assert "gymnasium" in undeclared(SOURCE_FOLDERS, [])
