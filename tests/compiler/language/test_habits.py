"""What a first-time author writes out of habit, beside the advice that puts it right."""

import pytest

from driftlab import compiler
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

SPEC = """
scenario library: serve {
  role = "You are a librarian."
  verdicts = [refuse]
  table book {
    field year: integer(1850..2020)
    field shelf: choice(open, rare_books)
    field lent: flag = false
  }
  tool get_book: lookup(book)
  action lend(b: book) { set b.lent = true }
  rule too_old: lend { when = b.year < 1900; then = refuse; says = "Old books stay."; documented = false }
  task borrow(b: book) { request = lend(b); says = "Lend me {b}." }
  timeline { window all { serve = 6; test = 4 } }
}
"""

HABITS = [
    ("1850..2020", "‸1850-2020", "`1850..2020`"),
    ("1850..2020", "‸-10 - 35", "`-10..35`"),
    ("1850..2020", "‸-8--2", "`-8..-2`"),
    ("1850..2020", "‸1850 - # until\n 2020", "`1850..2020`"),
    ('"Old books stay."', '"Old books stay if lent." ‸"Ask."', "A statement is"),
    ("flag = false", "‸bool = false", "`flag`"),
    ("flag = false", 'flag(30%) { says = ‸"is out" }', 'if lent then "is out" else'),
    ("field year:", "year‸:", "Put `field`"),
    ("set b.lent = true", "b‸.lent = true", "Put `set`"),
    ("set b.lent = true", "set b.year ‸+= 1", "Write the sum out"),
    ("then = refuse", "then = ‸refuse(too_old)", "alone: `refuse`"),
    ("{b}", "{b.‸id}", "write `b` alone"),
    ("request = lend(b)", "request = ‸lend", "`lend(…)`"),
    ("when = b.year < 1900", "when b‸.year < 1900", "Put `=` between"),
    ("when = b.year < 1900", "when year ‸== 1900", "Put `=` between"),
    ("b.year < 1900", "b.year < 1900‸AD", "the bare number"),
    ("b.year < 1900", "‸book.year < 1900", "Its row is called `b`"),
    ("verdicts = [refuse]", "verdicts = [refuse]; ‸tools = [lookup]", "each one by itself: `tool "),
    ("b.year < 1900", "‸len([b]) < 2", "`count`"),
    ("b.year < 1900", "b.year‸^2 < 1900", "no powers"),
    ("b.year < 1900", "b.year *‸* 2 < 1900", "no powers"),
]


@pytest.mark.parametrize(("old", "new", "advice"), HABITS)
def test_a_habit_gets_advice_of_its_own(tmp_path, old, new, advice):
    assert advice in marked_diagnostic(tmp_path, SPEC.replace(old, new)).hint


def test_the_ends_of_a_range_may_still_be_differences(tmp_path):
    assert compiler.check(write_spec(tmp_path, SPEC.replace("1850..2020", "1900-50..2030-10")))


def test_the_preview_of_one_window_does_not_repeat_it_as_a_total(tmp_path):
    (episode,) = episodes_of(write_spec(tmp_path, SPEC))
    assert [row[0] for row in compiler.preview(episode)[-1].rows] == ["all"]
