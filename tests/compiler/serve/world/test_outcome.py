"""What tasks call for, on rows that the tests lay out themselves."""

import pytest

from driftlab.compiler.serve.episode import ServeTask
from driftlab.compiler.serve.world.outcome import Conduct, Referee, Ruling, Verdict, describe_outcome
from driftlab.compiler.serve.world.policy import describe, documented, in_force
from driftlab.compiler.serve.world.workspace import World
from driftlab.compiler.tables.schema import StoredRow
from tests.support.serve_specs import desk

STATEMENTS = """
    rule hazard: send { when = p.holds == cells; then = refuse; says = "No cells."; documented = false }
    rule trusted: send {
      when = p.weight > 35 and p.holds == books; then = allow; says = "Libraries may send any weight."
      documented = false; before = heavy
    }
    task ranked(s: sender) { request = first_of(send(p) for p in s.parcels); says = "One for {s}." }
    task batch(s: sender) { request = each_of(send(p) for p in s.parcels); says = "All for {s}." }
    task quote(s: sender) { answer = sum(p.postage for p in s.parcels if allowed(send(p))); says = "{s}?" }
    action bill(p: parcel, s: sender) { set s.credit = s.credit - p.postage }
    rule unbillable: bill { when = p.holds == glass; then = refuse; says = "Glass is paid in cash." }
    task both(s: sender, p: one_of(s.parcels)) { request = each_of(send(p), bill(p, s)); says = "{p}, {s}" }
    task lost(p: missing(parcel)) { outcome = refuse(not_found); says = "Send {p}."; share = 10% }
"""


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    return desk(tmp_path_factory.mktemp("outcome"), STATEMENTS)


def outcome(episode, kind, *parcels, policy=None):
    """The parcels get the ids P0, P1 and so on."""
    rows = [
        StoredRow("parcel", f"P{n}", {"weight": weight, "holds": holds, "status": "waiting", "sender": "S"})
        for n, (weight, holds) in enumerate(parcels)
    ]
    sender = StoredRow("sender", "S", {"parcels": tuple(row.id for row in rows)})
    case = Referee(World(episode.visible)).case(ServeTask(kind, "", {"s": "S", "p": "P0"}, (sender, *rows)))
    return case.outcome(policy or in_force(episode.hidden, 0))


@pytest.mark.parametrize(
    ("kind", "parcels", "right"),
    [
        ("post", [("20.00", "books")], "send(P0)"),
        ("post", [("20.01", "books")], "refuse(heavy)"),
        ("post", [("25.00", "glass")], "escalate(fragile)"),
        ("post", [("36.00", "books")], "send(P0)"),
        ("ranked", [("1.00", "glass"), ("1.00", "books"), ("2.00", "books")], "send(P1)"),
        ("ranked", [("25.00", "books"), ("1.00", "glass"), ("1.00", "cells")], "refuse(heavy or hazard)"),
        ("batch", [("1.00", "glass"), ("1.00", "books")], "send(P1); escalate(fragile) on P0"),
        ("quote", [("1.00", "books"), ("1.00", "books"), ("9.00", "cells")], "answer 0.66"),
        ("lost", [], "refuse(not_found)"),
    ],
)
def test_the_right_outcome(episode, kind, parcels, right):
    assert describe_outcome(outcome(episode, kind, *parcels)) == right


def test_the_documents_give_their_own_outcome(episode):
    parcels = [("25.00", "cells"), ("36.00", "books")]
    by_documents = outcome(episode, "batch", *parcels, policy=documented(episode.visible))
    assert by_documents.changes == ("P0.status = sent",)
    assert by_documents.verdicts == (Verdict("refuse", ("heavy",), ("P1",)),)


def test_each_refused_line_needs_its_own_verdict_and_no_other_does(episode):
    due = outcome(episode, "batch", ("25.00", "books"), ("26.00", "books"), ("1.00", "books"))
    first, second, third = (Ruling("refuse", "heavy", f"P{n}") for n in range(3))
    assert due.accepts(Conduct([second, first, first], due.changes))
    assert not due.accepts(Conduct([first, second]))
    for rulings in ([first], [first, second, third], [first, second._replace(reason="hazard")]):
        assert not due.accepts(Conduct(rulings, due.changes))


def test_lines_with_different_actions_may_be_named_by_an_id_that_they_share(episode):
    due = outcome(episode, "both", ("1.00", "glass"))
    assert [verdict.about for verdict in due.verdicts] == [("P0",), ("S", "P0")]


def test_a_verdict_on_a_whole_request_may_name_anything(episode):
    assert outcome(episode, "post", ("25.00", "books")).accepts(Conduct([Ruling("refuse", "heavy", "S")]))


def test_the_visible_part_says_nothing_of_the_hidden_policy(episode):
    documents = "\n".join(document.text for document in episode.visible.documents)
    assert "1. Ask about glass. [send: escalate, reason fragile]\n2. At most 30 kg." in documents
    assert "[refuse, reason not_found]" in documents
    assert not any(secret in repr(episode.visible) for secret in ("No cells", "Libraries", "trusted"))
    assert documented(episode.visible).values == {"most": 30}


def test_the_true_policy_in_words(episode):
    assert describe(in_force(episode.hidden, 0), episode.visible.kinds).splitlines()[2:4] == [
        "2. Libraries may send any weight. [send: allowed, whatever later rules say]",
        "3. At most 20 kg. [send: refuse, reason heavy]",
    ]
