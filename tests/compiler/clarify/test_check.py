"""Mistakes that authors make, each beside its diagnostic. `‸` marks the place that it must point at."""

import pytest

from driftlab import compiler
from driftlab.compiler.spec import Spec
from driftlab.compiler.starters import starter
from tests.support.clarify import SPEC
from tests.support.specs import diagnostics_of, episodes_of, marked_diagnostic, write_spec

REVEAL, SAYS, WINDOW = "reveal = [paint]", '"Which shed? It {clues}."', "window all { test = 6 }"

# Each row: what is replaced, by what, the code, and words of the message and of the hint.
MISTAKES = [
    ("rounds = 8", "rounds = ‸0", "out-of-range", "too small", "1 to 200"),
    ("rounds = 8", "‸round = 8", "unknown-attribute", "no attribute `round`", "`rounds`"),
    ("task find", "‸tusk find", "misplaced", "`tusk` cannot appear", "`task`"),
    ("find(s: shed)", "‸find", "bad-form", "needs parameters", "identify(t: thing)"),
    ("(s: shed)", "(s: shed, ‸t: shed)", "bad-form", "exactly one parameter", "find(t: shed)"),
    ("(s: shed)", "(s: ‸sheds)", "unknown-name", "is not a table", "`shed`"),
    ("(s: shed)", "(‸clues: shed)", "reserved", "tells the revealed", "another name"),
    ("width: integer(2..60)", "width: ‸integr(2..60)", "unknown-name", "not a type", "`integer`"),
    (REVEAL, "reveal = [‸pant]", "unknown-name", "not a field of `shed`", "`paint`"),
    (REVEAL, "reveal = [paint, ‸paint]", "duplicate", "revealed twice", "Remove one"),
    (REVEAL, "reveal = [‸rent]", "missing", "has no `says`", "has {rent}"),
    (REVEAL, "reveal = [‸name]", "gives-away", "is the answer", "Do not reveal"),
    (REVEAL, "reveal = ‸[]", "missing", "reveals nothing", "`says`"),
    ("3..12", "‸12..3", "empty-range", "is empty", "`3..12`"),
    ("3..12", "3..‸500", "out-of-range", "too large", "1 to 100"),
    ("s.name", "s.‸nome", "unknown-name", "nome", "`name`"),
    ("s.name", "‸s", "wrong-type", "cannot be a row", "`s.name`"),
    ("s.name", '‸"Shed"', "constant", "same for every row", "`s.name`"),
    ("s.name", "‸s.rent / (s.width - s.width)", "no-value", "divides by zero", "`if`"),
    (SAYS, '‸"Which shed?"', "missing", "does not tell `paint`", "{clues}"),
    (SAYS, '"Which shed? It {‸clue}."', "unknown-name", "clue", "`clues`"),
    ("timeline { " + WINDOW, "‸timeline {", "missing", "has no window", "test = 100"),
    ("test = 6", "test = 6; ‸serving = 6", "unknown-attribute", "no attribute `serving`", "test"),
    ("test = 6", "test = 6; tasks = [‸fnd]", "unknown-name", "not a task", "`find`"),
    (WINDOW, WINDOW + "; ‸change { set a = 1 }", "misplaced", "has no changes", "episode of its own"),
    # The certificate's refusals.
    ("3..12", "‸50..60", "lookalikes", "rows, not 50..60", "fewer fields"),
    ("rounds = 8", "rounds = ‸3", "rounds", "and there are 3", "Write `rounds = "),
    (SAYS, '‸"Is it {s.name}? It {clues}."', "gives-away", "names its answer", "only the revealed"),
    ("s.name", '‸"The one of {s.paint} paint"', "same-answer", "the same answer", "unique = true"),
]


@pytest.mark.parametrize(("old", "new", "code", "message", "hint"), MISTAKES)
def test_a_mistake_gets_one_diagnostic_at_its_place(tmp_path, old, new, code, message, hint):
    found = marked_diagnostic(tmp_path, SPEC.replace(old, new))
    assert found.code == code
    assert message in found.message
    assert hint in found.hint


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"rows = 24": ""}, "missing"),
        ({"rows = 24": "rows = 6000", "100..999": "1..9999"}, "too-many"),
        ({"is {width} m wide": "is {width} m wide, this {name}"}, "known-answer"),
        ({"2..60": "2..2", "flag": "flag(0%)", ', "Bo Lee", "Cy Ito"': ""}, "indistinct"),
    ],
)
def test_a_table_that_cannot_serve_its_task_is_refused(tmp_path, changes, code):
    text = SPEC
    for old, new in changes.items():
        text = text.replace(old, new)
    assert [found.code for found in diagnostics_of(tmp_path, text)] == [code]


def test_one_pass_reports_the_mistakes_of_every_part(tmp_path):
    text = (
        SPEC.replace("= 8", "= 0").replace("[paint]", "[pant]").replace("s.name", "s").replace("= 6", "= 0")
    )
    assert len(diagnostics_of(tmp_path, text)) == 4


def test_the_starter_passes(tmp_path):
    (trial,) = compiler.check(write_spec(tmp_path, starter("roses", "clarify")))
    assert (trial.scenario, trial.protocol) == ("roses", "clarify")


def test_a_change_is_refused(tmp_path):
    path = write_spec(tmp_path, SPEC)
    with pytest.raises(compiler.InputError, match="--change does not apply to clarify"):
        Spec(path).changed(episodes_of(path)[0], "r2", "set a = 1")
