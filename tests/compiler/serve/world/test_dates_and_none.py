"""Dates, times and optional values, from the checker to the tools."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from driftlab.compiler.serve.world.workspace import World
from tests.support.serve_specs import judged
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

LOANS = """
scenario loans: serve {
  role = "You renew loans."; verdicts = [refuse]
  today = datetime("2024-05-15 12:00")
  table loan {
    field due:   date("2024-04-01".."2024-05-31")
    field seen:  datetime("2024-05-13 00:00".."2024-05-15 12:00")
    field fine:  decimal(1..20) { optional = 50% }
    field shelf: choice("Arts & crafts", maps)
    field until: date { optional = true }
  }
  tool get_loan: lookup(loan)
  action renew(l: loan, day: date) { set l.until = day; set l.fine = none }
  rule late: renew { when = l.due < date("2024-04-15"); then = refuse; says = "Not if due before April 15." }
  rule owes: renew { when = CONDITION; then = refuse; says = "No fines."; documented = false }
  task again(l: loan) { request = renew(l, date("2024-06-30")); says = "Renew {l}." }
  timeline { window only { serve = 14; test = 10; hidden = 40% } }
}
"""


def test_rules_read_sampled_dates_and_empty_cells(tmp_path):
    condition = 'l.fine != none and l.fine > 10 and hours(l.seen, today) < 48 and l.shelf == "Arts & crafts"'
    (episode,) = episodes_of(write_spec(tmp_path, LOANS.replace("CONDITION", condition)))
    assert episode.visible.role == "You renew loans. Today is 2024-05-15 12:00:00."
    world, reasons, fines = World(episode.visible), set(), set()
    for placed, _, outcome in judged(episode):
        loan = world.open(placed.task).read("get_loan", {"id": placed.task.arguments["l"]})
        is_recent = datetime.fromisoformat(loan["seen"]) > datetime(2024, 5, 13, 12)
        expected = []
        if date.fromisoformat(loan["due"]) < date(2024, 4, 15):
            expected = ["late"]
        elif (loan["fine"] or 0) > 10 and is_recent and loan["shelf"] != "maps":
            expected = ["owes"]
        assert [verdict.reasons[0] for verdict in outcome.verdicts] == expected
        assert expected or f"{loan['id']}.until = 2024-06-30" in outcome.changes
        assert loan["until"] is None
        reasons.update(expected)
        fines.add(type(loan["fine"]))
    assert reasons == {"late", "owes"}
    assert fines == {Decimal, type(None)}


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("‸l.fine > 10", "`l.fine != none and …`"),
        ("l.fine != none or ‸l.fine > 10", "`l.fine != none and …`"),
        ("(if l.fine == none then ‸l.fine + 1 else 0) > 1", "`l.fine != none and …`"),
        ("days(‸l.until, today) > 1", "`l.until != none and …`"),
        ("‸l.due == none", "`optional = true`"),
        ("l.due > ‸2024-5-15", 'date("2024-05-15")'),
        ("l.due > ‸15/05/2024", 'date("2024-05-15")'),
        ('l.due > ‸"2024-05-01"', 'date("2024-05-01")'),
        ('l.due > date(‸"2024-02-30")', "year first"),
        ("‸l.due + 3 > 1", "days(start, end)"),
        ('l.shelf == ‸"Arts and crafts"', "Arts & crafts"),
    ],
)
def test_a_misused_date_or_optional_value_is_located(tmp_path, condition, advice):
    assert advice in marked_diagnostic(tmp_path, LOANS.replace("CONDITION", condition)).hint
