"""The rules of docs/architecture.md. Imports count also inside functions and under `TYPE_CHECKING`."""

import ast
import graphlib
import tomllib
from collections import defaultdict
from functools import cache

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
RUNTIME_LAYERS = [
    {"__init__", "gym"},
    {"commands"},
    {"explore", "serve", "clarify", "cluster"},
    {"engine"},
    {"programs"},
    {"core"},
    {"retrieval"},
    {"models"},
    {"replies"},
    {"config"},
    {"errors"},
]
SERVE_COMPILER_LAYERS = [
    {"__init__", "protocol"},
    {"preview"},
    {"check"},
    {"sample"},
    {"world"},
    {"model"},
    {"episode"},
]
PROTOCOLS = {"explore", "serve", "clarify"}

# A module is known by the parts of its path, such as ("runtime", "engine", "rollout").
MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: path
    for folder in MAY_IMPORT
    for path in sorted((ROOT / folder).rglob("*.py"))
}


@cache
def nodes(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text("utf-8"))))


@cache
def imports(module):
    """The modules of ours that a module imports from."""
    found = set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = ["driftlab", *module][: -node.level] if node.level else []
            base += node.module.split(".") if node.module else []
            names = [[*base, alias.name] for alias in node.names]
        else:
            continue
        found.update(defining_module(tuple(name[1:])) for name in names if name[0] == "driftlab")
    return found - {module}


def defining_module(name):
    candidates = (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__"))
    return next(candidate for candidate in candidates if candidate in MODULES)


def breaches(is_allowed):
    return [
        f"{'/'.join(module)} imports {'/'.join(imported)}"
        for module in MODULES
        for imported in sorted(imports(module))
        if not is_allowed(module, imported)
    ]


def test_a_folder_imports_only_what_it_may():
    def is_allowed(module, imported):
        is_the_registry = module[0] == "compiler" and imported == ("eventlog", "registry")
        return is_the_registry or imported[0] in {module[0], *MAY_IMPORT[module[0]]}

    assert breaches(is_allowed) == []


@pytest.mark.parametrize(
    ("package", "layers"), [(("runtime",), RUNTIME_LAYERS), (("compiler", "serve"), SERVE_COMPILER_LAYERS)]
)
def test_a_layered_package_imports_only_downwards(package, layers):
    depth = {name: index for index, layer in enumerate(layers) for name in layer}
    level = len(package)

    def is_allowed(module, imported):
        if not module[:level] == imported[:level] == package or module[level] == imported[level]:
            return True
        return depth[module[level]] < depth[imported[level]]

    assert breaches(is_allowed) == []


def test_no_imports_form_a_cycle():
    try:
        graphlib.TopologicalSorter({module: imports(module) for module in MODULES}).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join("/".join(module) for module in error.args[1]))


def may_know(module):
    """The protocols that a module is about. Importers, starters and upgrades choose theirs."""
    about_any = {"importers", "starters", "upgrades", "import_", "interactcomp", "dev"}
    return PROTOCOLS if about_any & set(module) else PROTOCOLS & set(module)


def test_only_a_protocols_own_code_imports_it():
    assert breaches(lambda module, imported: PROTOCOLS & set(imported) <= may_know(module)) == []


def test_the_engine_the_log_and_the_viewer_know_no_protocol_by_name():
    named = [
        f"{'/'.join(module)}:{node.lineno}"
        for module in MODULES
        if module[0] in ("runtime", "eventlog") or module[1] == "viewer"
        for node in nodes(module)
        if isinstance(node, ast.Constant) and node.value in PROTOCOLS - may_know(module)
    ]
    assert named == []


def test_the_compiler_has_no_branch_for_published_play():
    readers = [
        module
        for module in MODULES
        if module[0] == "compiler" and "importers" not in module
        for node in nodes(module)
        if isinstance(node, ast.Attribute) and node.attr == "published"
    ]
    assert readers == []


def test_only_the_rollout_tells_a_next_turn_from_a_judgement():
    """Any other loop over an environment would have to, and so would need `TimeStep`."""
    users = {
        module
        for module in MODULES
        if not PROTOCOLS & set(module)
        and any(isinstance(node, ast.alias) and node.name == "TimeStep" for node in nodes(module))
    }
    assert users == {("runtime", "engine", "rollout")}


def test_a_class_name_means_one_thing():
    """It may repeat only where protocols look alike: in the same file of each one's package."""
    homes = defaultdict(set)
    for module in MODULES:
        home = tuple("PROTOCOL" if part in PROTOCOLS else part for part in module)
        for node in nodes(module):
            if isinstance(node, ast.ClassDef):
                homes[node.name].add("/".join(home))
    assert {name: sorted(found) for name, found in homes.items() if len(found) > 1} == {}


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(["driftlab", *module[:-1]]) for module in MODULES}
