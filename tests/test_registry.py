"""The built-in protocols are found like anyone's: by name, one part at a time."""

import ast
import shutil
import subprocess
import sys

import pytest

from driftlab import runtime
from driftlab.eventlog import LogError, registry, score
from tests.support.explore import pumps, sql
from tests.support.specs import ROOT

BUILT_IN = {"clarify", "explore", "serve"}

MAY_NAME_A_PROTOCOL = (
    "compiler/importers/",  # each reads one benchmark's published files
    "compiler/starters.py",  # `new --from` writes a serve spec
    "compiler/upgrades.py",  # knows each protocol's old episodes
    "tools/export/interactcomp.py",  # writes one benchmark's outputs
    "tools/cli/options.py",  # the default of --protocol
    "tools/dev.py",
)


def protocols_named(path):
    """The protocols that a file imports, or spells out as a whole string."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from BUILT_IN.intersection((node.module or "").split("."))
        elif isinstance(node, ast.Constant) and node.value in BUILT_IN:
            yield node.value


@pytest.mark.parametrize("folder", ["compiler", "eventlog", "tools"])
def test_only_a_protocols_own_modules_name_it(folder):
    named = {}
    for path in (ROOT / folder).rglob("*.py"):
        relative = path.relative_to(ROOT)
        is_its_own = BUILT_IN.intersection(relative.with_suffix("").parts)
        if not is_its_own and not relative.as_posix().startswith(MAY_NAME_A_PROTOCOL):
            named[relative.as_posix()] = set(protocols_named(path))
    assert {path: names for path, names in named.items() if names} == {}


def test_the_built_in_protocols_come_from_driftlab():
    assert {registry.package_of(protocol) for protocol in BUILT_IN} == {"driftlab"}


def test_a_missing_protocol_and_a_missing_part_are_told_apart():
    with pytest.raises(LogError, match=r"`chess` is not installed\. Installed protocols: .*explore"):
        registry.protocol_part("chess", "scorer")
    with pytest.raises(LogError, match=r"`driftlab` registers no `explore\.music`"):
        registry.protocol_part("explore", "music")


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "from driftlab.eventlog import score; score('log.db')",
            ("driftlab.compiler", "driftlab.runtime", "driftlab.eventlog.explore"),
        ),
        (
            "from driftlab.compiler import compile; list(compile('dataset').only_split())",
            ("driftlab.eventlog.serve", "driftlab.runtime", "driftlab.compiler.explore", "lark"),
        ),
    ],
    ids=["scoring", "reading a dataset"],
)
def test_only_the_part_that_is_needed_is_imported(program, unwanted, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/1.0/serve", tmp_path, dirs_exist_ok=True)
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    modules = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert [module for module in modules if module.startswith(unwanted)] == []


def test_a_record_with_a_wrong_tag_is_damage_and_no_missing_package(tmp_path):
    runtime.run(pumps(tmp_path), tmp_path / "log.db", agent="random", episodes=1)
    sql(tmp_path / "log.db", "UPDATE events SET data = replace(data, 'explore', 'x') WHERE type = 'judged'")
    with pytest.raises(LogError, match="is damaged: it is not of the run's protocol"):
        score(tmp_path / "log.db")
