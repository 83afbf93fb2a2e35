"""Mistakes that authors make, each beside its diagnostic. `‸` marks the place that it must point at."""

import pytest

from driftlab import compiler
from tests.support.specs import diagnostics_of, marked_diagnostic, write_spec

SPEC = """
scenario kiln: explore {
  field heat: decimal(0..100) { typical = 20..80 }
  field load: integer(0..50)
  field damp: decimal(0..10)
  field wind: decimal(0..30)
  action rest
  action vent
  # more
  mechanism risk: additive {
    factor heat: rising
    factor load: rising
    factor damp: falling { active = false }
  }
  timeline {
    batches = 12
    window early { batches = 5..7 }
    change { reverse heat }
    window late { batches = rest }
  }
}
"""
FORMULA = (
    SPEC[: SPEC.index("additive")]
    + "formula {\n    param limit = 50\n    evidence = abs(heat - limit) + load\n  }\n"
    + SPEC[SPEC.index("  timeline") :].replace("reverse heat", "set limit = 30")
)
HEAT, LOAD, CHANGE = "factor heat: rising", "factor load: rising", "reverse heat"

# Each row: what is replaced, by what, the code, and words of the message and of the hint.
MISTAKES = [
    ("field load", "‸feild load", "misplaced", "`feild` cannot appear", "`field`"),
    ("load: integer(0..50)", "‸load", "bad-form", "needs a type", "decimal(0..100)"),
    ("integer(0..50)", "‸float(0..50)", "wrong-type", "`float` is not a type", "`decimal(low..high)`"),
    ("integer(0..50)", "‸integer", "bad-arguments", "needs one range", "integer(0..100)"),
    ("integer(0..50)", "‸integer(0, 50)", "bad-arguments", "needs one range", "integer(0..100)"),
    ("0..50", "‸50..0", "empty-range", "is empty", "`0..50`"),
    ("0..50", "‸5..5", "empty-range", "only one value", "room to vary"),
    ("0..50", "0..‸2.5", "wrong-type", "`integer` cannot be 2.5", "`decimal`"),
    ("(0..10)", "(0..‸0.005)", "out-of-range", "more than two decimal places", "finer unit"),
    ("20..80", "‸20..180", "out-of-range", "outside the range of `heat`", "`0..100`"),
    ("20..80", "‸50", "empty-range", "single value", "9 in 10"),
    ("typical", "‸typicl", "unknown-attribute", "no attribute `typicl`", "`typical`"),
    ("20..80", "20..80; unit = ‸celsius", "wrong-type", "expected text", '"celsius"'),
    ("# more", "field ‸heat: integer(0..9)", "duplicate", "given twice", "first is at"),
    ("# more", "field ‸any: integer(0..9)", "duplicate", "meaning of its own", "another name"),
    ("# more", "‸show_range = false", "unknown-attribute", "`show_range`", "`show_ranges`"),
    ("# more", "require ‸haet < 90", "unknown-name", "`haet`", "`heat`"),
    ("# more", "require ‸heat - load", "wrong-type", "true or false is needed", "Compare it"),
    ("# more", "require ‸1 < 2", "constant", "reads no field", "ties fields"),
    ("# more", "require ‸heat > 200", "infeasible", "`require heat > 200` holds for 0 of", "Loosen"),
    ("# more", "require ‸heat > 70; require heat < 60", "infeasible", "`heat < 60`", "Loosen"),
    (
        "# more",
        "require ‸min(x for x in [heat, load] if x > 0) < 9",
        "wrong-type",
        "filtered list",
        "every item",
    ),
    ("# more", "require ‸[heat] != [load]", "wrong-type", "lists cannot be", "`sum`"),
    ("# more", "correlate heat with ‸lod = 0.5", "unknown-name", "not a field", "`load`"),
    ("# more", "correlate heat with ‸heat = 0.5", "duplicate", "with itself", "another field"),
    ("# more", "correlate heat with load = ‸60", "out-of-range", "cannot be 60", "-0.99 to 0.99"),
    ("# more", "correlate ‸heat with load", "bad-form", "needs a value", "= 0.5"),
    (
        "# more",
        "correlate heat with load = 0.9; correlate heat with damp = 0.9; ‸correlate load with damp = -0.9",
        "inconsistent",
        "`correlate heat with load = 0.9` and `correlate heat with damp = 0.9`",
        "Weaken one",
    ),
    ("# more", "branch b { flips = ‸50 }", "out-of-range", "between 0% and 100%", "`50%`"),
    ("# more", "branch b { min_probes = ‸20 }", "out-of-range", "timeline allows 16", "Lower `min_probes`"),
    ("# more", "branch ‸all", "duplicate", "every branch", "another name"),
    ("# more", "certificate { flips = ‸10% }", "empty-range", "needs a range", "both ends"),
    ("additive", "‸addative", "unknown-name", "not a family", "`additive`"),
    (HEAT, "factor heat: ‸increasing", "unknown-name", "not a direction", "rising"),
    (HEAT, "factor ‸heat = rising", "bad-form", "needs a type", "factor amount: rising"),
    (LOAD, "factor ‸lode: rising", "unknown-name", "not a field", "`load`"),
    (LOAD, LOAD + "; active = ‸3", "out-of-range", "only 2 can", "add `factor` lines"),
    (LOAD, LOAD + "; ‸band = 0.2", "misplaced", "no effect", "lexicographic"),
    (LOAD, LOAD + "; band = ‸20", "out-of-range", "0.05..0.75", "-1 to 1"),
    (LOAD, LOAD + "; ‸evidence = heat", "misplaced", "only a formula", "mechanism risk: formula"),
    (LOAD, LOAD + " { ‸threshold = 20 }", "misplaced", "no effect", "conjunctive"),
    (LOAD, LOAD + " { weight = ‸-0.5 }", "out-of-range", "above 0", "`falling`"),
    (LOAD, LOAD + " { weight = ‸0.9 }", "out-of-range", "above 0.8", "Lower it"),
    (
        f"risk: additive {{\n    {HEAT}\n    {LOAD}",
        f"‸risk: additive {{ {HEAT} {{ weight = 0.6 }}; {LOAD} {{ weight = 0.6 }}",
        "bad-weights",
        "add up to 1.2",
        "heat 0.50, load 0.50",
    ),
    (
        f"additive {{\n    {HEAT}",
        f"conjunctive {{ {HEAT} {{ threshold = ‸-0.5 }}",
        "out-of-range",
        "outside the range of `heat`",
        "own units: 0..100",
    ),
    ("batches = 12", "batches = ‸7", "bad-length", "take 5 to 7 of 7 batches", "`batches = 11`"),
    ("batches = 12", "batches = ‸12; cases = 9000", "too-large", "108,000 cases", "10,000"),
    ("rest }", "‸remainder }", "unknown-name", "`remainder`", "rest"),
    ("5..7", "‸0", "out-of-range", "too small", "from 1"),
    (
        "rest }",
        "rest }; change { reverse load }; window ‸last",
        "bad-length",
        "both take the rest",
        "all windows but one",
    ),
    ("rest }", "rest }; ‸change { reverse load }", "misplaced", "no window comes after", "End with a window"),
    ("batches = 12", "‸change { reverse load }", "misplaced", "no window comes before", "Start with"),
    (CHANGE, "‸revers heat", "misplaced", "`revers`", "`reverse`"),
    (CHANGE, "reverse ‸wind", "unknown-name", "field but not a factor", "factor wind: rising"),
    (CHANGE, "‸reverse damp", "bad-change", "`damp` is not active", "introduce"),
    (CHANGE, "replace ‸heat by damp", "bad-form", "needs `with`", "replace a with"),
    (CHANGE, "‸replace heat with load", "bad-change", "`load` is active already", "active = false"),
    (CHANGE, "replace heat with damp; ‸reverse heat", "bad-change", "`heat` is not active", "active factor"),
    (CHANGE, "introduce damp; ‸replace any", "bad-change", "every factor is active", "in reserve"),
    (CHANGE, "reverse any; reverse any; ‸reverse any", "bad-change", "no other factor", "more active"),
    (CHANGE, "remove heat; ‸remove load", "bad-change", "leave no factor", "Introduce"),
    (CHANGE, "restore ‸late", "unknown-name", "not an earlier window", "early"),
    (CHANGE, "set ‸heat = 5", "unknown-name", "cannot be set", "FACTOR.weight"),
    (CHANGE, "‸set heat.threshold = 5", "bad-change", "has no threshold", "family"),
    ("change { reverse heat }", "‸change { restore early }", "flips", "0.0% of cases flip", "Change more"),
]
FORMULA_MISTAKES = [
    ("- limit)", "- ‸limt)", "unknown-name", "`limt`", "`limit`"),
    (
        "abs(heat - limit) + load",
        "‸heat > limit",
        "wrong-type",
        "a number is needed",
        "if heat > limit then 1",
    ),
    ("abs(heat - limit) + load", "‸limit * 2", "constant", "reads no field", "at least one field"),
    ("abs(heat - limit) + load", "‸heat / load - limit", "no-value", "load = 0", "max(b, 1)"),
    ("abs(heat - limit) + load", "‸heat - heat + limit", "constant", "same evidence", "vary"),
    ("param limit = 50", "param limit = 50; param ‸heat = 1", "duplicate", "already means", "another name"),
    ("param limit = 50", "param limit = 50; ‸factor heat: rising", "misplaced", "no `factor`", "it reads"),
    ("set limit", "set ‸limits", "unknown-name", "not a param", "`limit`"),
    ("set limit = 30", "‸reverse heat", "bad-change", "formula lists none", "`set`"),
    (
        "change { set limit = 30",
        "‸change { set limit = -20",
        "action-share",
        "each needs 30%..70%",
        "recalibrate",
    ),
]


@pytest.fixture(autouse=True)
def _give_up_early(monkeypatch):
    monkeypatch.setattr("driftlab.compiler.explore.sample._PATIENCE", 240)


@pytest.mark.parametrize("spec", [SPEC, FORMULA], ids=["factors", "formula"])
def test_the_specs_that_the_mistakes_are_made_in_are_sound(tmp_path, spec):
    (trial,) = compiler.check(write_spec(tmp_path, spec))
    assert [window.name for window in trial.hidden.windows] == ["early", "late"]


@pytest.mark.parametrize(
    ("spec", "old", "new", "code", "message", "hint"),
    [
        pytest.param(spec, *row, id=row[1][-50:])
        for spec, rows in ((SPEC, MISTAKES), (FORMULA, FORMULA_MISTAKES))
        for row in rows
    ],
)
def test_a_mistake_gets_one_diagnostic_at_its_place(tmp_path, spec, old, new, code, message, hint):
    found = marked_diagnostic(tmp_path, spec.replace(old, new, 1))
    assert found.code == code
    assert message in found.message
    assert hint in found.hint


def test_a_scenario_with_a_timeline_needs_all_its_parts(tmp_path):
    found = diagnostics_of(tmp_path, "scenario s: explore { action only; timeline { batches = 3 } }")
    assert [each.message for each in found] == [
        f"`scenario s` has {what}" for what in ("no field", "only one action", "no mechanism")
    ]


def test_one_pass_reports_unrelated_mistakes_together(tmp_path):
    spec = SPEC.replace("20..80", "20..800").replace(HEAT, "factor heat: up").replace(CHANGE, "reverse haet")
    assert [each.line for each in diagnostics_of(tmp_path, spec)] == [3, 11, 18]


def test_a_base_is_checked_for_what_it_has_and_not_for_what_it_lacks(tmp_path):
    assert compiler.check(write_spec(tmp_path, "scenario base: explore { show_ranges = false }")) == []
    assert marked_diagnostic(tmp_path, "scenario base: explore { field x: ‸text }").code == "wrong-type"


def test_checking_tries_every_family_and_the_hint_cures_the_fault(tmp_path):
    spec = SPEC.replace("additive", "[disjunctive, additive]")
    spec = (
        spec.replace(HEAT, HEAT + " { weight = 0.03 }")
        .replace(LOAD, LOAD + "; factor wind: rising")
        .replace(CHANGE, "reverse load")
    )
    (found,) = diagnostics_of(tmp_path, spec)
    assert "of the additive rule, `heat` decides the best action of" in found.message

    assert compiler.check(write_spec(tmp_path, spec.replace("# more", found.hint.split("`")[-2])))


def test_a_notice_cannot_read_a_param_that_no_formula_uses(tmp_path):
    spec = SPEC.replace("# more", "param limit = 3").replace(CHANGE, f'{CHANGE}; notice = "Now {{limit}}."')
    (found,) = diagnostics_of(tmp_path, spec)
    assert found.message == "`limit` is not defined here"
