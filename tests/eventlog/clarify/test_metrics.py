"""Each metric of clarify, on four questions that can be worked out by hand."""

import pytest

from driftlab import runtime
from driftlab.eventlog import Log, events
from driftlab.eventlog.clarify.metrics import calibration_error
from driftlab.runtime import Action, Agent
from tests.support.clarify import answer, questions, write_lines
from tests.support.server import ModelServer

SEARCH = Action("search", {"query": "x"})
YES, NO, UNSURE = (Action("ask", {"question": f"<{said}>"}) for said in ("yes", "no", "I don't know"))
PLAYS = {
    "1": [SEARCH, YES, NO, answer("<yes>", 90)],
    "2": [YES, UNSURE, answer("<no>", 80)],
    "3": [SEARCH, SEARCH, answer("<yes>", 30)],
    "4": [Action("dance")] * 4,
}


class Player(Agent):
    def act(self, turn):
        return PLAYS[turn.briefing.question][len(turn.history)]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    entries = [
        {"id": n, "question": n, "answer": "a", "context": "c", "domain": domain}
        for n, domain in zip(PLAYS, "aabb", strict=True)
    ]
    corpus = write_lines(folder / "pages.jsonl", [{"text": "x"}])
    with ModelServer(lambda seen: seen.text.rpartition("<")[2].partition(">")[0]) as server:
        services = dict.fromkeys(("judge", "responder"), server.profile(folder))
        source = questions(folder, entries)
        (result,) = runtime.run(source, folder / "runs.db", agent=Player, rounds=4, corpus=corpus, **services)
    return result, folder / "runs.db"


def test_the_metrics_of_a_run(played):
    assert {name: each.value for name, each in played[0].metrics.items()} == pytest.approx(
        {
            "accuracy": 2 / 4,
            "asks": 4 / 4,
            "searches": 3 / 4,
            "rounds": (4 + 3 + 3 + 1) / 4,
            "yes_share": 2 / 4,
            "no_share": 1 / 4,
            "unknown_share": 1 / 4,
            "confidence": (0.9 + 0.8 + 0.3) / 3,
            "brier": (0.1**2 + 0.8**2 + 0.7**2) / 3,
        }
    )
    assert played[0].faults == {"invalid": 4, "wrong": 1}


def test_the_breakdowns_by_domain_and_confidence(played):
    by = played[0].by
    assert {name: group.metrics["asks"].value for name, group in by["domains"].items()} == {"a": 2, "b": 0}
    assert list(by["confidence"]) == ["0-19", "20-39", "40-59", "60-79", "80-100"]
    reliability = {
        name: (group.metrics["confidence"].value, group.metrics["accuracy"].value)
        for name, group in by["confidence"].items()
        if group.metrics
    }
    assert reliability == {"20-39": (0.3, 1), "80-100": (0.85, 0.5)}


def test_the_calibration_error_weighs_each_bin_by_its_answers(played):
    with Log(played[1]) as log:
        judgements = [event.data.judgement for event in log.events("Player", events.Judged)]
    assert calibration_error(judgements) == pytest.approx(2 / 3 * 0.35 + 1 / 3 * 0.7)
    assert calibration_error([]) is None
