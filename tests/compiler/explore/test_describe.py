"""A rule in words is the rule that marks. The tests read the words as a person would, and nothing else."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.compiler.explore.describe import stated, stated_rules
from driftlab.compiler.explore.episode import CaseField, ExploreAction, Factor, HiddenRule, Visible
from driftlab.compiler.explore.mechanism import best_actions
from driftlab.compiler.language.ir import Apply, Var
from tests.support.explore import pumps
from tests.support.specs import episodes_of

FIELDS = (
    CaseField("heat", "decimal", -2, 3, None, "", "C"),
    CaseField("load", "integer", 0, 10, None, "", ""),
    CaseField("flow", "decimal", 1000, 250_000, None, "", ""),
)
FAMILIES = ["additive", "conjunctive", "disjunctive", "lexicographic"]
MARGINS = (Factor("heat", "rising", threshold=0.5), Factor("load", "falling", threshold=4))


def visible(actions=4):
    named = tuple(ExploreAction(f"a{n}", "") for n in range(actions))
    return Visible("", "", FIELDS, named, (), True, 1, 1, 1)


def holds(condition, values):
    python = condition.replace(" C", "").replace("≤", "<=").replace("≥", ">=").replace(" = ", " == ")
    return eval(python, {"always": True, "otherwise": True, "never": False}, values)


def by_hand(text, values):
    """The action that the words give."""
    heading, *lines = text.splitlines()
    if heading.startswith("Lexicographic"):
        steps = (step.split(": ") for line in lines for step in line.split("; "))
        return next(action for condition, action in steps if action != "go on" and holds(condition, values))
    if "total = " in heading:
        params = {name: float(value) for name, value in re.findall(r"where (\w+) = (\S+)", text)}
        try:
            values = {"total": eval(heading.partition("total = ")[2], params, values)}
        except ZeroDivisionError:
            return re.search(r"(\w+): the total has no value", text)[1]
    steps = (line.split(": ") for line in lines if not line.startswith("where"))
    return next(action for action, condition in steps if holds(condition, values))


def check(words, rule, shown, cases):
    text, names = str(words), [field.name for field in shown.fields]
    best = [shown.actions[action].name for action in best_actions(rule, shown, cases)]
    assert [by_hand(text, dict(zip(names, case, strict=True))) for case in cases] == best, text
    for case, action in zip(cases[:10], best, strict=False):
        assert f" {action}." in words.reason(case).text


@st.composite
def rules(draw, family):
    """Round figures, so that many cases lie on the very boundaries."""
    factors = []
    for field in draw(st.permutations(FIELDS))[: draw(st.integers(1, 3))]:
        sign, share = draw(st.sampled_from([1, -1])), draw(st.integers(1, 9)) / 10
        threshold = field.low + share * (field.high - field.low)
        own = {"weight": sign * share} if family == "additive" else {"threshold": threshold}
        factors.append(Factor(field.name, "rising" if sign > 0 else "falling", **own))
    knots = sorted(draw(st.sets(st.integers(-12, 12), min_size=3, max_size=3)))
    band = draw(st.sampled_from([0.05, 0.2, 0.6])) if family == "lexicographic" else 0.0
    return HiddenRule(family, tuple(factors), tuple(knot / 10 for knot in knots), band=band)


@pytest.mark.parametrize("family", FAMILIES)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.data(), st.integers(2, 7))
def test_the_stated_cut_points_give_every_case_its_best_action(family, data, actions):
    rule, rng = data.draw(rules(family)), np.random.default_rng(actions)
    heats = np.arange(-205, 306) / 100  # every value, and a few beyond the range
    loads, flows = rng.integers(0, 11, len(heats)), rng.uniform(1000, 250_000, len(heats)).round(2)
    cases = [tuple(case) for case in np.column_stack([heats, loads, flows]).tolist()]
    check(stated(rule, visible(actions), cases), rule, visible(actions), cases)


FORMULA = """mechanism wear: formula {
  param ideal = 40..60
  evidence = abs(heat - ideal) / 7 + shake * flow / 300
}
timeline {
  batches = 4; cases = 3; probes = 4
  window before { batches = 2 }
  change { set ideal = 20; recalibrate = true }
"""


@pytest.mark.parametrize("family", [*FAMILIES, "formula"])
def test_so_they_do_in_every_window_of_a_compiled_episode(tmp_path, family):
    spec = pumps(tmp_path, (" { weight = 0.6 }", ""), (" { weight = 0.4 }", ""), ("additive", family))
    if family == "formula":
        spec.write_text(re.sub(r"(?s)mechanism wear.*reverse flow }", FORMULA, spec.read_text()))
    (episode,) = episodes_of(spec, episodes=1)
    hidden = episode.hidden
    cases = [*hidden.first_cases, *(case for later in hidden.later_cases.values() for case in later)]
    for window, words in zip(hidden.windows, stated_rules(episode), strict=True):
        check(words, window.rule, episode.visible, cases)


def test_a_formula_says_what_a_case_without_a_value_gets():
    ratio = Apply("/", (Var("heat"), Var("load")))
    rule = HiddenRule("formula", (), (0.1, 0.2, 0.5), evidence=ratio, text="heat / load")
    cases = [(heat, load, 1000) for heat in (0.1, 0.5, 1, 2) for load in range(6)]
    check(stated(rule, visible(), cases), rule, visible(), cases)


def test_the_calibration_moves_the_cut_points_and_a_reason_names_the_field_that_decided():
    words = stated(HiddenRule("conjunctive", MARGINS, (-0.499, -0.299, -0.099)), visible(), [(0, 0, 0)])
    assert str(words).splitlines()[1:] == [
        "a3: heat ≥ 0.26 C and load ≤ 4",
        "a2: heat ≥ -0.24 C and load ≤ 5",
        "a1: heat ≥ -0.74 C and load ≤ 6",
        "a0: otherwise",
    ]
    assert words.reason((2, 6, 1000)) == ("load", "load decided: load = 6 allows at most a1.")
