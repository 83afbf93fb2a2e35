import re

import pytest

from driftlab import runtime
from driftlab.runtime import Action, Agent
from driftlab.runtime.serve.baselines import write_pitch
from tests.support.serve import kettles, loans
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


def test_a_wrong_decision_gives_the_facts_that_each_rule_read(played):
    decisions = runtime.explain(played[0], "laggard", episode="0")[0].episodes[0].decisions
    assert all(bool(d.reasons) == (d.score < 1) for d in decisions)
    allowed, refused = (
        next(d for d in decisions if d.mistakes and f"shelf {shelf}" in d.did) for shelf in ("poetry", "maps")
    )
    assert re.search(r"held_back decides \(\S+\.shelf = poetry; held = poetry, law\)", allowed.reasons[0])
    assert re.search(
        r"no rule blocks it. The rule held_back does not apply \(\S+ = maps;", refused.reasons[0]
    )
    assert refused.reasons[-1] == "The window before called for: refuse(reserved)."


def test_the_reasons_for_a_pitch_multiply_to_its_score(tmp_path):
    class Tactless(Agent):
        def act(self, turn):
            return write_pitch(turn.briefing, ["price", "body", "quiet"], lambda _: True)

    runtime.run(kettles(tmp_path), tmp_path / "log.db", agent=Tactless)
    decision = runtime.explain(tmp_path / "log.db", episode="0")[0].episodes[0].decisions[0]
    missed, disliked, unbearable = decision.reasons
    assert missed.startswith("It left out volume, so it covers 67%")
    assert re.search("body, which the customer dislikes.* by 0.5", disliked)
    assert re.search("quiet, which the customer will not stand.* by 0.3", unbearable)
    assert decision.score == pytest.approx(2 / 3 * 0.5 * 0.3)
