"""A log of decisions, whose label is the truth."""

import csv
import json
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pytest

from driftlab import compiler, runtime
from driftlab.eventlog.metrics.scorer import MetricTerm
from driftlab.eventlog.metrics.series import Series
from driftlab.eventlog.records import Action
from driftlab.runtime.serve.environment.base import EpisodeContext
from driftlab.runtime.serve.environment.requests import ServeEnvironment
from tests.support.cli import driftlab


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decisions(count):
    """The limit falls halfway, and the file is not in order."""
    rng, rows = Random(0), []
    for n in range(count):
        amount, region = rng.randint(1, 1000), rng.choice(["north", "south", "east", "west"])
        label = (
            "Pass on" if region == "west" else "deny" if amount > (700 if n < count / 2 else 400) else "pay"
        )
        day = date(2026, 1, 1) + timedelta(n)
        rows.append({"Ticket": f"T{n}", "Day": day, "Amount": amount, "Region": region, "Outcome": label})
    return rng.sample(rows, count)


def new(rows, status=0, label="outcome", time=("--time", "Day")):
    with Path("log.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return driftlab("new", "log", "--from", "log.csv", "--label", label, *time, status=status).output


def test_rows_come_in_order_of_time_and_nothing_shows_the_label():
    rows = decisions(40)
    labels = {row["Ticket"]: row["Outcome"] for row in rows}
    rows[0]["Outcome"], rows[1]["Outcome"] = "", rows[1]["Outcome"].upper()
    rows[0]["Day"] = ""
    new(rows)
    context = EpisodeContext(*compiler.check("log.drift"))
    played = [placed.task.arguments["c"] for placed in context.tasks.values()]
    assert played == [f"T{n}" for n in range(40) if f"T{n}" != rows[0]["Ticket"]]
    for name, id in zip(context.tasks, played, strict=True):
        environment = ServeEnvironment(context, name)
        state = environment.start().state
        shown = environment.step(state, Action("get_case", {"id": id})).observation.result
        assert list(json.loads(shown)) == ["id", "day", "amount", "region"]
        assert not context.request(name).stated
        assert environment.step(state, Action("finish", {"answer": labels[id].lower()})).score == 1


@pytest.mark.filterwarnings("ignore:.*gives-away")
def test_the_scientist_learns_it_and_a_constant_gets_nothing():
    new(decisions(300))
    runs = runtime.run("log.drift", "log.db", agent=["oracle", "docs", "scientist"])
    oracle, docs, scientist = (run.metrics["informedness"].value for run in runs)
    assert (oracle, docs) == pytest.approx((1, 0)) and scientist > 0.7
    assert runs[1].metrics["overall"].value > 0.3
    assert "from_2026_05_31" in driftlab("score", "log.db", "--by", "windows").output
    assert (
        "not known"
        in driftlab("explain", "log.db", "--run", "docs", "--task", "from_2026_01_01/test/0").output
    )


def test_each_scenario_weighs_alike_however_many_labels_it_has():
    series = Series()
    for part, scores in {"a": [1, 0, 0], "b": [1, 1], "c": [0, 1, 1, 0, 1], "one label": [1]}.items():
        for label, score in enumerate(scores):
            series.add(0, MetricTerm("informedness", 2 * score - 1, part=part, side=str(label)))
    assert series.value() == pytest.approx((0 + 1 + 0.5) / 3)


def test_a_column_that_gives_the_label_away_is_left_out_and_fails_the_audit(tmp_path):
    rows = decisions(80)
    for n, row in enumerate(rows):
        row["Note"] = f"We chose to {row['Outcome']}, on try {n}"
        row["Paid"] = f"{row['Amount']}.50" if row["Outcome"] == "pay" else ""
    said = new(rows)
    assert [line.split("`")[1] for line in said.splitlines() if "gives the label away" in line] == [
        "Note",
        "Paid",
    ]
    with pytest.warns(compiler.SpecWarning, match="`region` tells which rows are `Pass on`"):
        assert runtime.audit("log.drift", episodes=1).verdict == "pass"

    spec = tmp_path / "log.drift"
    spec.write_text(spec.read_text().replace("order = day", "order = day; field note: text"))
    with pytest.warns(compiler.SpecWarning) as caught:
        (split,) = runtime.audit("log.drift", episodes=1).splits
    assert any("`note` gives the label away" in str(warning.message) for warning in caught)
    assert [rung.name for rung in split.rungs if rung.verdict == "fail"] == ["one_column"]


@pytest.mark.parametrize(
    ("cells", "label", "message"),
    [
        ({}, "outcom", "has no column `outcom`"),
        ({}, "amount", "a label needs 2 to 20 values, and `Amount` has"),
        ({"Day": ""}, "outcome", "log.csv:5: in the column `Day`, the cell is empty"),
        ({"Day": "soon"}, "outcome", "log.csv:5: in the column `Day`, `soon` is not a date"),
    ],
)
def test_a_column_that_cannot_serve_is_named(cells, label, message):
    rows = decisions(30)
    rows[3] |= cells
    assert message in new(rows, status=2, label=label)


def test_a_slip_is_not_a_label_and_a_stray_word_among_numbers_is_named():
    rows = decisions(200)
    rows[0]["Outcome"], rows[1]["Amount"] = "dney", "about 40"
    said = new(rows)
    assert "are skipped: 1." in said and "`Amount`: read as text, since `about 40` is no number" in said
    with pytest.warns(compiler.SpecWarning, match="gives-away"):
        (episode,) = compiler.check("log.drift")
    played = {task.arguments["c"] for task in episode.visible.tasks}
    assert played == {row["Ticket"] for row in rows[1:]}


def test_a_label_cannot_meet_quotas(tmp_path):
    new(decisions(10))
    spec = tmp_path / "log.drift"
    spec.write_text(spec.read_text().replace("sampling = natural", ""))
    with pytest.raises(compiler.SpecError, match="Add `sampling = natural`"):
        compiler.check(spec)


@pytest.mark.filterwarnings("ignore:.*gives-away")
def test_a_file_that_is_sorted_by_its_label_is_shuffled(tmp_path):
    new(decisions(40), time=())
    assert "sampling = natural" in (tmp_path / "log.drift").read_text()
    (tmp_path / "log.drift").unlink()
    rows = sorted(decisions(40), key=lambda row: row["Outcome"])
    new(rows, time=())
    (episode,) = compiler.check("log.drift")
    labels = {row["Ticket"]: row["Outcome"] for row in rows}
    assert len({labels[at.task.arguments["c"]] for at in episode.stream() if at.phase == "test"}) > 1


def edited(folder, *replacements):
    new(decisions(12))
    text = (folder / "log.drift").read_text()
    for old, replacement in replacements:
        text = text.replace(old, replacement)
    (folder / "log.drift").write_text(text)


@pytest.mark.filterwarnings("ignore:.*nothing-hidden")
def test_an_answer_that_a_phrase_gives_is_no_label(tmp_path):
    phrase = 'phrase about(c: case) = "{c}, with the outcome {c.outcome}"; task decide'
    edited(tmp_path, ("task decide", phrase), ("case {c}", "case {about(c)}"))
    (episode,) = compiler.check("log.drift")
    assert not any(tag.hidden for tag in episode.hidden.tags)


@pytest.mark.parametrize(
    "leak", ["action peek(c: case) { result = c.outcome }", "tool by: find(case, outcome)"]
)
def test_a_label_that_a_tool_would_reveal_is_refused(tmp_path, leak):
    edited(tmp_path, ("task decide", f"{leak}; task decide"))
    with pytest.raises(compiler.SpecError, match=r"`case\.outcome` decides it"):
        compiler.check("log.drift")
