"""The command line itself: its help, its options, and what it writes to a terminal."""

import os
import subprocess
import sys

import msgspec
import pytest

from driftlab.compiler.datasets import bundled
from driftlab.tools.cli import driftlab as command
from tests.support.cli import DRIFTLAB, driftlab, driftlab_json
from tests.support.explore import pumps
from tests.support.server import ModelServer


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_imports_none_of_the_library():
    code = "import sys, driftlab.tools.cli; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"driftlab.compiler", "driftlab.eventlog", "driftlab.runtime", "rich"} & set(modules)
    assert all(driftlab(name, "--help").stdout.startswith("Usage:") for name in command.commands)


def test_the_demo_shows_a_learner_between_floor_and_ceiling(tmp_path):
    assert "<- the rule has changed" in driftlab("demo", "--log", "demo.db").stdout
    runs = {
        run["name"]: run["metrics"]["calibrated_accuracy"]["value"]
        for run in driftlab_json("score", "demo.db")["runs"]
    }
    assert abs(runs["random"]) < 0.1 < 0.9 < runs["scientist"] < runs["oracle"] == 1


@pytest.mark.parametrize("protocol", ["explore", "serve", "clarify"])
def test_a_starter_checks_previews_and_plays_and_is_never_overwritten(protocol):
    driftlab("new", "my-first", "--protocol", protocol)
    assert f"ok: my_first ({protocol})" in driftlab("check", "my-first.drift").stdout
    assert driftlab_json("preview", "my-first.drift")["panels"]
    assert (
        driftlab_json("run", "my-first.drift", "--agent", "oracle", "--limit", 1)["runs"][0]["status"]
        == "finished"
    )
    assert "exists" in driftlab("new", "my-first", status=2).stderr


def test_the_index_of_bundled_specs_is_current():
    kept = msgspec.json.decode(bundled.INDEX.read_bytes(), type=bundled.BundledIndex)
    assert kept == bundled.worked_out(), "run: python3 tools/dev.py generate"


def test_list_names_what_is_bundled():
    listed = {
        kind: {entry["name"] for entry in entries}
        for kind, entries in driftlab_json("list").items()
        if kind != "schema"
    }
    assert {"adaexplore", "servelearn"} <= listed["datasets"]
    assert {"card_fraud", "retail_l3", "which_trail"} <= listed["scenarios"]
    assert listed["agents"] == {"oracle", "random", "docs", "scientist"}
    assert "rag" in listed["methods"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Say who plays"),
        ("--agent orcale", "Did you mean `oracle`?"),
        ("--agent docs", "explore has no agent `docs`"),
        ("--agent mine.py", "`my_file.py:Name`"),
        ("--agent mine.py:Mine", "mine.py: cannot be read"),
        ("--model none.yaml", "none.yaml: cannot be read"),
        ("--model ~no-one/m.yaml", "m.yaml: cannot be read"),
        ("--agent oracle --branch flip50", "Did you mean `flip_50`?"),
        ("--agent oracle --method rag", "--method does not apply to the explore protocol"),
        ("--agent oracle --max-cost -1", "max_cost"),
        ("--agent oracle --shard 3/2", "--shard takes I/N"),
        ("--agent oracle --prompts nowhere", "nowhere: holds none of"),
        ("--agent oracle --agent oracle", "Two runs would be called `oracle`"),
        ("--agent oracle --log .", "is a folder"),
    ],
)
def test_a_run_that_cannot_be_is_refused_and_leaves_nothing_behind(tmp_path, flags, message):
    assert message in driftlab("run", pumps(tmp_path), *flags.split(), status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["pumps.drift"]


def test_a_config_file_holds_options_with_paths_from_its_folder_and_flags_come_first(tmp_path):
    config = tmp_path / "sub" / "run.yaml"
    config.parent.mkdir()
    config.write_bytes("agent: random\r\nepisodes: 3\r\nrepeats: 2\r\nlog: out/é.db\r\n".encode("utf-16"))
    (run,) = driftlab_json("run", pumps(tmp_path), "--config", config, "--limit", 2, "--repeats", 3)["runs"]
    assert (run["coverage"]["scored"], run["metrics"]["exact_accuracy"]["n"]) == (6, 2)
    assert (
        "has a run called `random` already"
        in driftlab("run", "card_fraud", "--config", config, status=2).stderr
    )
    assert (tmp_path / "sub" / "out" / "é.db").exists()
    config.write_text("agent: random\nepisode: 3\n")
    assert "run.yaml:2:1" in driftlab("run", "card_fraud", "--config", config, status=2).stderr


def test_a_models_text_stays_text_on_any_terminal(tmp_path):
    with ModelServer(lambda seen: "\x1b[2J[bold]漢字\r\x9b") as server:
        driftlab(
            "run", pumps(tmp_path), "--model", server.profile(tmp_path), "--episodes", 1, "--name", "[red]é漢"
        )
    assert r"\x1b[2J[bold]漢字\r\x9b" in driftlab("show", "runs.db").stdout
    assert "[red]é漢" in driftlab("score", "runs.db").stdout
    for name in ("show", "score", "explain"):
        legacy = subprocess.run(
            [*DRIFTLAB, name, "runs.db"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp437"}
        )
        assert legacy.returncode == 0
        assert [line for line in legacy.stderr.splitlines() if b"the spec fixes" not in line] == []
        assert rb"\u6f22" in legacy.stdout


def test_a_protocols_own_option_is_a_flag_a_pair_or_a_key_of_the_config(tmp_path):
    spec, config = pumps(tmp_path), tmp_path / "run.yaml"
    config.write_text("branch: [flip_50, flip_25]\n")
    ways = {
        "flag": ["--branch", "flip_50", "--branch", "flip_25"],
        "pair": ["--option", "branch=flip_50", "--option", "branch=flip_25"],
        "file": ["--config", config],
    }
    for name, flags in ways.items():
        common = ["--agent", "oracle", "--episodes", 1, "--log", tmp_path / "log.db", "--name", name]
        (run,) = driftlab_json("run", spec, *common, *flags)["runs"]
        assert sorted(run["branches"]) == ["flip_25", "flip_50"]
    config.write_text("agent: oracle\nrounds: 0\n")
    assert (
        "run.yaml:2:" in driftlab("run", "which_trail", "--episodes", 1, "--config", config, status=2).stderr
    )
