"""`driftlab export`: each table, in each format."""

import csv
import json
import shutil
import sys
from statistics import fmean

import pytest

from driftlab import runtime
from driftlab.eventlog import score
from tests.support import clarify, explore, serve
from tests.support.cli import driftlab
from tests.support.server import ModelServer, Raw, in_turn
from tests.support.specs import write_spec
from tests.support.viewer import FORMULA

TABLES = ("episodes", "tasks", "calls", "events", "transcripts", "cases")


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A log with all three protocols, and the requests that the model `m` was sent."""
    folder = tmp_path_factory.mktemp("export")
    log, pumps = folder / "runs.db", explore.pumps(folder)
    with ModelServer(explore.play) as server:
        profile = server.profile(folder, price={"input": 1, "output": 2})
        runtime.run(pumps, log, model=profile, episodes=2, branch=["flip_50", "flip_25"])
        sent = [seen.body["messages"] for seen in server.answered]
        runtime.fork(log, run="m", at="b4", name="fork", seed=1, model=server.profile(folder, "other"))
    runtime.run(serve.loans(folder), log, agent="docs")
    runtime.run(write_spec(folder, clarify.SPEC, "sheds.drift"), log, agent="scientist", limit=2)
    return log, sent


@pytest.fixture
def log(played):
    return played[0]


def exported(log, table, folder, *options, form="jsonl"):
    driftlab("export", log, "--table", table, "-o", path := folder / f"{table}.{form}", *options)
    if form == "parquet":
        from pyarrow.parquet import read_table

        return read_table(path).to_pylist()
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if form == "csv" else map(json.loads, file))


@pytest.mark.parametrize("table", TABLES)
def test_the_three_formats_hold_the_same_rows(log, tmp_path, table):
    lines, text, typed = (exported(log, table, tmp_path, form=form) for form in ("jsonl", "csv", "parquet"))
    assert lines
    for line, cells, row in zip(lines, text, typed, strict=True):
        assert list(line) == list(cells) == list(row)
        for name, value in line.items():
            if isinstance(value, dict | list):
                assert json.loads(cells[name]) == json.loads(row[name]) == value
            else:
                assert (row[name], cells[name]) == (value, "" if value is None else str(value))


def test_cases_and_episodes_average_to_the_score(log, tmp_path):
    (run,) = score(log, "m")
    cases = exported(log, "cases", tmp_path, "--run", "m")
    assert len({(row["episode"], row["branch"], row["case"]) for row in cases}) == len(cases) == 2 * 2 * 12
    for name, branch in run.by["branches"].items():
        own = [row for row in cases if row["branch"] == name]
        exact = fmean(row["chosen_action"] == row["best_action"] for row in own)
        regret = fmean(row["best_utility"] - row["utility"] for row in own)
        assert [exact, regret] == pytest.approx(
            [branch.metrics[m].value for m in ("exact_accuracy", "regret")]
        )
    episodes = exported(log, "episodes", tmp_path, "--run", "m")
    mean = fmean(row["calibrated_accuracy"] for row in episodes)
    assert mean == pytest.approx(run.metrics["calibrated_accuracy"].value)


def test_a_streams_tasks_average_to_the_score(log, tmp_path):
    tests = [row for row in exported(log, "tasks", tmp_path, "--run", "docs") if row["phase"] == "test"]
    assert fmean(row["score"] for row in tests) == score(log, "docs")[0].metrics["overall"].value


@pytest.mark.parametrize("table", ["episodes", "tasks", "calls"])
def test_usage_adds_up_to_that_of_score_and_leaves_out_what_a_fork_inherited(log, tmp_path, table):
    rows = exported(log, table, tmp_path)
    for run in score(log):
        own = [row for row in rows if row["run"] == run.name]
        assert sum(row["output_tokens"] for row in own) == run.usage.output_tokens
        if run.usage.cost is not None:
            assert sum(row["cost"] for row in own) == pytest.approx(run.usage.cost)


def test_transcripts_train_on_just_what_the_model_saw_before_each_reply(played, tmp_path):
    log, sent = played
    contexts = set()
    for row in exported(log, "transcripts", tmp_path, "--run", "m"):
        weights = [message.pop("weight", 0) for message in row["messages"]]
        contexts |= {json.dumps(row["messages"][:n], sort_keys=True) for n, w in enumerate(weights) if w}
        assert (row["model"], row["retold"], weights[-1]) == ("m", False, 1)
    assert contexts == {json.dumps(messages, sort_keys=True) for messages in sent}


def test_an_agent_without_a_model_is_retold_through_the_prompts(log, tmp_path):
    first, _ = exported(log, "transcripts", tmp_path, "--run", "scientist")
    messages = first["messages"]
    calls = [message["tool_calls"][0] for message in messages if message["role"] == "assistant"]
    assert (first["retold"], messages[0]["role"]) == (True, "system")
    assert [calls[n]["function"]["name"] for n in (0, -1)] == ["search", "answer"]
    assert [m["tool_call_id"] for m in messages if m["role"] == "tool"] == [call["id"] for call in calls[:-1]]


def test_a_formula_stays_text_and_an_unfinished_task_has_no_score(tmp_path):
    with ModelServer(in_turn(FORMULA, Raw(400, {"error": {"message": "no"}}))) as server:
        log = tmp_path / "runs.db"
        runtime.run(explore.pumps(tmp_path), log, model=server.profile(tmp_path), episodes=1)
    assert exported(log, "calls", tmp_path, form="csv")[0]["reply"] == f"'{FORMULA}"
    assert exported(log, "calls", tmp_path)[0]["reply"] == FORMULA
    (episode,) = exported(log, "episodes", tmp_path)
    assert (episode["status"], episode.get("exact_accuracy")) == ("errored", None)
    assert exported(log, "cases", tmp_path, form="parquet") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--table", "tasks", "-o", "out.xlsx"), "Use one of .csv, .jsonl, .parquet"),
        (("--table", "tasks", "-o", "out.csv", "--run", "nobody"), "has no run `nobody`"),
        (("--table", "cases", "-o", "out.csv", "--run", "docs"), "Only explore runs have cases"),
        (("--table", "tasks", "-o", "out.csv/inside.csv"), "cannot be written"),
        (("--table", "tasks", "-o", "out.parquet"), "pip install 'driftlab[parquet]'"),
    ],
)
def test_bad_input_leaves_the_folder_as_it_was(log, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (earlier := tmp_path / "out.csv").write_text("earlier")
    assert message in driftlab("export", log, *arguments, status=2).stderr
    assert (list(tmp_path.iterdir()), earlier.read_text()) == ([earlier], "earlier")


def test_it_never_writes_over_the_log(log, tmp_path):
    shutil.copy(log, odd := tmp_path / "runs.jsonl")
    assert "is the log itself" in driftlab("export", odd, "--table", "events", "-o", odd, status=2).stderr
    assert odd.read_bytes() == log.read_bytes()


@pytest.mark.parametrize("method", ["bulletin", "rag"])
def test_a_transcript_without_a_model_holds_what_the_method_supplied(tmp_path, method):
    supplied = []

    class Listener(runtime.Agent):
        def act(self, turn):
            supplied.append(turn.memory)
            return runtime.Action("finish")

    log = tmp_path / "log.db"
    runtime.run(serve.loans(tmp_path), log, agent=Listener, method=method, name="parent", concurrency=1)
    runtime.fork(log, at="late", name="fork", seed=1)
    for run in ("parent", "fork"):
        rows = exported(log, "transcripts", tmp_path, "--run", run)
        texts = ["\n".join(message["content"] for message in row["messages"]) for row in rows]
        assert sum(map(bool, supplied)) > 20
        for memory in set(supplied):
            assert any(all(each in text for each in memory) for text in texts)
