import re

import pytest

from driftlab import runtime
from driftlab.runtime import Action, Agent
from tests.support.serve import loans
from tests.support.specs import episodes_of

CATCHES_UP_AT = 34


class Laggard(Agent):
    """Knows the first policy from the start, and the second ten tasks late."""

    def act(self, turn):
        if turn.history:
            return Action("finish")
        loan, shelf = re.search(r"Renew (\S+), shelf (\w+)", turn.briefing.text).groups()
        held = ("maps", "law") if turn.briefing.time < CATCHES_UP_AT else ("poetry", "law")
        return Action("refuse", {"reason": "reserved"}) if shelf in held else Action("renew", {"l": loan})


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The log, and the positions of the tasks that the laggard gets wrong."""
    folder = tmp_path_factory.mktemp("explain")
    runtime.run(loans(folder), folder / "log.db", agent=Laggard, method="rag", name="laggard")
    runtime.run(loans(folder), folder / "log.db", agent=["oracle", "docs"])
    stream = episodes_of(loans(folder))[0].stream()
    return folder / "log.db", [at.position for at in stream if at.tag.changed and at.time < CATCHES_UP_AT]


def test_mistakes_and_recovery(played):
    log, missed = played
    laggard, oracle, docs = runtime.explain(log, episode="0")
    assert (laggard.mistakes, laggard.changes[0].median) == (
        {"followed_old_rule": len(missed)},
        missed[-1] + 1,
    )
    assert (oracle.mistakes, oracle.changes[0].median) == ({}, 0)
    assert docs.mistakes.keys() == {"followed_documents", "followed_old_rule"}
    eras = laggard.episodes[0].eras
    assert [(era.name, era.first, era.last) for era in eras] == [("early", 1, 24), ("late", 25, 48)]


def test_a_decision_tells_the_rule_and_only_the_evidence_that_the_method_had(played):
    decisions = {
        d.task: d for d in runtime.explain(played[0], "laggard", episode="0")[0].episodes[0].decisions
    }
    seen = [decisions[task].evidence for task in ("late/serve/11", "late/serve/12", "late/test/0")]
    assert [re.search(r"this policy: (\d+)", text)[1] for text in seen] == ["0", "12", "24"]
    wrong = next(d for d in decisions.values() if d.mistakes and "poetry" in d.did)
    assert "held back: poetry, law" in wrong.rule
    assert re.search(r"Did: renew\(\S+\)\. Intended: refuse\(reserved\)\.", wrong.did)
