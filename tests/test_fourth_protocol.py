"""A protocol from another package works in every command, and is named when it is missing.

pip installs `tests/plugins/driftlab_toy` into a folder. Only processes with that folder on their path have
the protocol, so to this process it is always uninstalled.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from driftlab import eventlog
from driftlab.eventlog.errors import RunSkipped
from tests.support.cli import DRIFTLAB, driftlab, driftlab_json
from tests.support.editor import editing
from tests.support.server import Call, ModelServer, Raw
from tests.support.specs import ROOT
from tests.support.viewer import read, viewing, words

MISSING = "The protocol `toy` is not installed. Install its package, `driftlab-toy`."


class Installed:
    """Runs commands in one folder, each in a process that finds the packages in `sites`."""

    def __init__(self, folder, *sites):
        self.folder, self.sites = folder, sites
        path = [*map(str, sites), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.process = {
            "cwd": folder,
            "env": os.environ | {"PYTHONPATH": os.pathsep.join(path)},
            "text": True,
        }

    def __call__(self, *arguments, status=0):
        done = subprocess.run([*DRIFTLAB, *map(str, arguments)], capture_output=True, **self.process)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def edited(self, folder, file, old, new):
        """The same, with a copy of the package in which one file differs."""
        site = shutil.copytree(self.sites[0], folder / "site", ignore=shutil.ignore_patterns("__pycache__"))
        (path,) = site.glob(file)
        text = path.read_text("utf-8")
        assert old in text
        path.write_text(text.replace(old, new), "utf-8")
        return Installed(self.folder, site)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """The package, a dataset `locks`, and `runs.db` with `bisect`, `hasty` and an explore run."""
    folder = tmp_path_factory.mktemp("toy")
    source = shutil.copytree(
        ROOT / "tests/plugins/driftlab_toy", folder / "source"
    )  # a build litters its source
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder / "site", source],
        check=True,
    )
    toy = Installed(folder, folder / "site")
    toy("new", "vault", "--protocol", "toy")
    toy("compile", "vault.drift", "-o", "locks", "--episodes", 6)
    toy("run", "locks", "--agent", "bisect", "--log", "runs.db")
    toy("run", "locks", "--agent", "bisect", "--option", "tries=1", "--name", "hasty", "--log", "runs.db")
    driftlab("run", "card_fraud", "--agent", "random", "--episodes", 1, "--log", folder / "runs.db")
    return toy


def first_codes(toy):
    lines = (toy.folder / "locks/vault.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line)["windows"][0]["code"] for line in lines]


def test_no_line_of_ours_names_it():
    folders = ("compiler", "eventlog", "prompts", "runtime", "specs", "tools")
    sources = [
        path for folder in folders for suffix in ("py", "j2") for path in (ROOT / folder).rglob(f"*.{suffix}")
    ]
    assert not [
        path for path in (*sources, ROOT / "pyproject.toml") if re.search(r"\btoy\b", path.read_text("utf-8"))
    ]


def test_it_is_audited_on_its_own_ladder(toy):
    (split,) = toy.json("audit", "locks", status=1)["splits"]  # the change always sets the highest code
    assert {rung["name"]: rung["verdict"] for rung in split["rungs"]} == {"bisect": "pass", "highest": "fail"}


def test_the_language_server_checks_completes_and_explains_it(toy):
    uri = (toy.folder / "typed.drift").as_uri()
    with editing(toy.folder, toy.process["env"]) as editor:
        (error,) = editor.show(uri, "scenario typed: toy { lock { highest = 0 }; timeline { } }")
        editor.show(uri, "scenario typed: toy { lock { highest = 3 }; timeline { change { set ")
        place = {"textDocument": {"uri": uri}}
        items = editor.request("textDocument/completion", place | {"position": {"line": 0, "character": 99}})
        hover = editor.request("textDocument/hover", place | {"position": {"line": 0, "character": 30}})
    assert error["message"].startswith("0 is too small")
    assert [item["label"] for item in items] == ["code"]
    assert "The code is a number from 1 to this.\n\nTakes a whole number" in hover["contents"]["value"]


def test_it_is_listed_checked_and_previewed(toy):
    listed = toy.json("list")
    assert {"name": "toy", "package": "driftlab-toy"} in listed["protocols"]
    assert {"name": "bisect", "protocol": "toy"} in listed["agents"]

    starter = (toy.folder / "vault.drift").read_text("utf-8")
    (toy.folder / "bad.drift").write_text(starter.replace("code = 7", "code = 8"), "utf-8")
    checked = toy.json("check", "vault.drift", "bad.drift", status=2)
    assert [each["certificate"] for each in checked["scenarios"]] == [{"tries_needed": 3}]
    assert [(each["line"], each["message"]) for each in checked["diagnostics"]] == [(7, "8 is too large")]

    (panel,) = toy.json("preview", "vault.drift")["panels"]
    assert panel["rows"] == [["before", 2, first_codes(toy)[0]], ["after", 2, 7]]


def test_it_is_scored_compared_explained_and_exported(toy):
    # Three tries find any code up to 7. A single try is always 4, and half of the rounds have the code 7.
    lucky_rounds = 2 * first_codes(toy).count(4)
    bisect, hasty, _ = toy.json("score", "runs.db")["runs"]
    assert (
        bisect["metrics"]["opened"]["value"],
        bisect["windows"]["after"]["metrics"]["guesses"]["value"],
    ) == (1, 3)
    assert hasty["metrics"]["opened"]["value"] == pytest.approx(lucky_rounds / 24)

    assert toy.json("compare", "runs.db", "bisect", "hasty")["metrics"]["opened"]["verdict"] == "a"
    (explained,) = toy.json("explain", "runs.db", "--run", "hasty")["runs"]
    assert explained["mistakes"] == {"other": 24 - lucky_rounds}

    toy("export", "runs.db", "--run", "bisect", "--table", "guesses", "-o", "guesses.csv")
    with (toy.folder / "guesses.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if (row["episode"], row["round"]) == ("vault-0000", "r4")]
    assert [row["guess"] for row in rows] == ["4", "6", "7"]


def test_its_option_is_checked(toy):
    refused = toy("run", "locks", "--agent", "bisect", "--option", "tries=0", "--log", "none.db", status=2)
    assert "tries" in refused.stderr
    assert not (toy.folder / "none.db").exists()


def test_a_model_runs_resumes_replays_and_forks(toy, tmp_path):
    log, is_down = tmp_path / "model.db", True

    def always_seven(seen):
        if is_down and len(server.answered) >= 2:
            return Raw(400, {"error": {"message": "down for maintenance"}})
        return Call("guess", {"code": 7})

    with ModelServer(always_seven) as server:
        profile = server.profile(tmp_path, concurrency=1)
        toy("run", "locks", "--limit", 1, "--model", profile, "--option", "tries=2", "--log", log, status=1)
        is_down = False
        (resumed,) = toy.json("resume", log)["runs"]
        assert resumed["status"] == "finished"
        assert resumed["usage"]["calls"] == len(server.answered)  # none was lost, and none paid for twice
        assert "code is from 1 to 7. You have 2 tries." in server.answered[-1].text

        before = len(server.answered)
        (fork,) = toy.json("fork", log, "--at", "after", "--change", "set code = 1", "--name", "changed")[
            "runs"
        ]
        assert [run["windows"]["after"]["metrics"]["opened"]["value"] for run in (resumed, fork)] == [1, 0]
        assert fork["windows"]["before"] == resumed["windows"]["before"]
        assert len(server.answered) - before == fork["usage"]["calls"] <= 4
    toy("replay", log)

    toy("export", log, "--run", "changed", "--table", "transcripts", "-o", tmp_path / "chats.jsonl")
    last = json.loads((tmp_path / "chats.jsonl").read_text("utf-8").splitlines()[-1])
    assert "The code is lower.\nMake a guess." in [message.get("content") for message in last["messages"]]


def test_its_prompts_can_be_written_out(toy, tmp_path):
    toy("prompts", "-o", tmp_path / "prompts")
    assert "Open a lock" in (tmp_path / "prompts/toy/system.j2").read_text("utf-8")


def test_it_is_viewed(toy):
    command = [*DRIFTLAB, "view", "runs.db", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **toy.process) as viewer:
        try:
            url = viewer.stdout.readline().strip()
            assert "Locks opened" in read(url)
            assert "Windows" in read(f"{url}diagnostics")
            assert "The code is 7" in read(f"{url}timeline?run=bisect").replace(" .", ".")
            assert "vault-0005" in read(f"{url}episodes?run=hasty")
            assert "It guessed 4, 6, 7." in read(f"{url}episode?run=bisect&episode=vault-0000&task=r4")
            assert "The first difference" in read(f"{url}compare?a=bisect&b=hasty")
        finally:
            viewer.terminate()


def test_without_charts_of_its_own_it_is_reported_with_the_default_ones(toy, tmp_path):
    plain = toy.edited(
        tmp_path, "*.dist-info/entry_points.txt", "toy.charts = driftlab_toy.charts:ToyCharts\n", ""
    )
    plain("report", "runs.db", "-o", tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "<h3>Guesses</h3>" in report and "Locks opened" not in report
    assert "It guessed 4, 6, 7." in words(report)


def test_a_package_that_cannot_be_imported_is_named_with_the_cause(toy, tmp_path):
    broken = toy.edited(tmp_path, "driftlab_toy/__init__.py", 'time."""', 'time."""\nimport no_such_library')
    for command in (("score", "runs.db", "--run", "bisect"), ("check", "vault.drift")):
        message = broken(*command, status=2).stderr
        assert "`driftlab-toy` cannot be loaded" in message and "no_such_library" in message


def test_charts_that_cannot_be_imported_spare_the_other_runs(toy, tmp_path):
    broken = toy.edited(tmp_path, "driftlab_toy/charts.py", "class ToyCharts", "class Renamed")
    warned = broken("report", "runs.db", "-o", tmp_path / "report.html", "--samples", 0, status=1).stderr
    assert "the run `bisect` cannot be shown" in warned
    assert "<h3>Adaptation</h3>" in (tmp_path / "report.html").read_text("utf-8")


def test_two_packages_cannot_claim_one_name(toy, tmp_path):
    toy.edited(tmp_path, "*.dist-info/METADATA", "Name: driftlab-toy", "Name: other")
    next(tmp_path.glob("site/*.dist-info")).rename(tmp_path / "site/other-0.1.dist-info")
    both = Installed(toy.folder, *toy.sites, tmp_path / "site")
    for command in (("score", "runs.db", "--run", "bisect"), ("check", "vault.drift")):
        assert "The packages `driftlab-toy` and `other` each register" in both(*command, status=2).stderr


@pytest.fixture
def uninstalled(toy, tmp_path, monkeypatch):
    shutil.copy(toy.folder / "runs.db", tmp_path)
    shutil.copytree(toy.folder / "locks", tmp_path / "locks")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "score runs.db --run bisect",
        "show runs.db --run bisect",
        "explain runs.db --run bisect",
        "resume runs.db --run bisect",
        "replay runs.db --run bisect",
        "fork runs.db --run bisect --at after --name f",
        "compare runs.db bisect hasty",
        "export runs.db --run bisect --table events -o events.csv",
        "merge runs.db -o merged.db",
        "run locks --agent random",
        "preview locks",
        "compile locks -o again",
    ],
)
def test_once_it_is_gone_a_command_names_the_package(uninstalled, command):
    assert MISSING in driftlab(*command.split(), status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        "score runs.db",
        "table runs.db",
        "show runs.db",
        "explain runs.db",
        "resume runs.db",
        "replay runs.db",
        "export runs.db --table episodes -o episodes.csv",
        "report runs.db -o report.html --samples 1",
    ],
)
def test_once_it_is_gone_the_other_runs_stay_usable_but_the_command_is_not_done(uninstalled, command):
    assert driftlab(*command.split(), status=1).stderr.count(MISSING) == 2  # once for each of its runs


def test_once_it_is_gone_the_library_warns_and_the_viewer_says_so(uninstalled):
    driftlab("run", "card_fraud", "--agent", "oracle", "--episodes", 1, "--log", "runs.db")
    assert [run["name"] for run in driftlab_json("score", "runs.db", status=1)["runs"]] == [
        "random",
        "oracle",
    ]
    with pytest.warns(RunSkipped, match="driftlab-toy"):
        assert len(eventlog.score("runs.db")) == 2
    with eventlog.Log("runs.db") as log, pytest.raises(eventlog.LogError, match="driftlab-toy"):
        list(log.events("bisect"))
    with pytest.warns(RunSkipped), viewing("runs.db") as url:
        overview = read(url)
    assert MISSING in overview and "calibrated accuracy" in overview
