import json
import re

import pytest

from driftlab import runtime
from driftlab.runtime import Action, Agent
from driftlab.runtime.serve.baselines import write_pitch
from tests.support.serve import kettles, loans
from tests.support.specs import episodes_of, write_spec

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
    assert decision.mistakes == {"touched_dislike": 1}


PARCELS = """
    scenario parcels: serve {
      role = "You send parcels."
      verdicts = [refuse]
      reasons = [heavy, banned]
      tasks = file("tasks.jsonl")
      table parcel { key = no; field no: text; field weight: decimal; field sent: integer = 0 }
      tool get_parcel: lookup(parcel)
      action send(p: parcel, speed: integer) { set p.sent = speed }
      param most = 20
      rule heavy: send { when = p.weight > most; then = refuse; says = "At most {most}." }
      timeline { window only { serve = 10; test = 1 } }
    }
"""
SEND, HEAVY = Action("send", {"p": "P", "speed": 1}), Action("refuse", {"reason": "heavy"})
BANNED, FINISH = Action("refuse", {"reason": "banned"}), Action("finish", {"answer": "7"})
MISTAKES = [
    (5, HEAVY, {}, "refused_allowed"),
    (19.5, BANNED, {}, "refused_allowed"),
    (19.5, HEAVY, {}, "near_miss"),
    (20.5, SEND, {}, "near_miss"),
    (40, SEND, {}, "missed_refusal"),
    (40, BANNED, {}, "wrong_reason"),
    (40, FINISH, {}, "left_undone"),
    (5, FINISH, {}, "left_undone"),
    (5, Action("send", {"p": "P", "speed": 2}), {}, "wrong_call"),
    (5, SEND, {"answer": 8}, "wrong_answer"),
    (5, SEND, {"tell": [8]}, "left_unsaid"),
]


class Blunderer(Agent):
    def act(self, turn):
        return FINISH if turn.history else MISTAKES[turn.briefing.time][1]


def test_each_common_mistake_has_a_name(tmp_path):
    def task(weight, _, more, kind):
        send, refusal = ({"tool": each.tool, "arguments": each.arguments} for each in (SEND, HEAVY))
        rows = {"parcel": [{"no": "P", "weight": weight}]}
        return {
            "text": kind,
            "request": [send],
            "calls": [refusal if weight > 20 else send],
            "rows": rows,
        } | more

    (tmp_path / "tasks.jsonl").write_text("\n".join(json.dumps(task(*each)) for each in MISTAKES))
    runtime.run(write_spec(tmp_path, PARCELS), tmp_path / "log.db", agent=Blunderer)
    decisions = runtime.explain(tmp_path / "log.db", episode=0)[0].episodes[0].decisions
    assert [each.mistakes for each in decisions] == [{kind: 1} for *_, kind in MISTAKES]


class Quitter(Laggard):
    def __init__(self, at):
        self.at = at

    def act(self, turn):
        assert turn.briefing.time < self.at
        return super().act(turn)


@pytest.mark.parametrize(("at", "windows"), [(20, ["early"]), (30, ["early", "late"])])
def test_nothing_is_said_of_what_was_never_played(tmp_path, at, windows):
    runtime.run(loans(tmp_path), tmp_path / "log.db", agent=Quitter, agent_args={"at": at}, method="history")
    (found,) = runtime.explain(tmp_path / "log.db", episode=0)
    assert (found.changes, [era.name for era in found.episodes[0].eras]) == ([], windows)
