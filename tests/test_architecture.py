"""The import rules of docs/architecture.md, and the packaging that follows from the layout."""

import ast
import tomllib

import pytest

from tests.support.specs import ROOT

MAY_IMPORT = {
    "specs": set(),
    "prompts": set(),
    "compiler": {"specs"},
    "eventlog": set(),
    "runtime": {"compiler", "eventlog", "prompts"},
    "tools": {"specs", "prompts", "compiler", "eventlog", "runtime"},
}
PROTOCOLS = {"explore", "serve", "clarify"}


def imports(path):
    """Each module of ours that a file imports, as the parts of its name below `driftlab`."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = ["driftlab", *package][: len(package) + 2 - node.level] if node.level else []
            names = [
                [*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names
            ]
        else:
            continue
        yield from (name[1:] for name in names if name[0] == "driftlab")


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert {name[0] for name in imports(path)} <= {folder, *MAY_IMPORT[folder]}, path


@pytest.mark.parametrize("protocol", sorted(PROTOCOLS))
def test_a_protocol_imports_no_other(protocol):
    paths = [
        path
        for folder in ("compiler", "eventlog", "runtime")
        for path in (ROOT / folder / protocol).rglob("*.py")
    ]
    assert {name[1] for path in paths for name in imports(path) if name[1:]} & PROTOCOLS == {protocol}


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    folders = {path.parent for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")}
    assert set(listed) == {".".join(["driftlab", *folder.relative_to(ROOT).parts]) for folder in folders}
