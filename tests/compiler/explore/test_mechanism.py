"""Rules on cases: small ones worked out by hand, and what holds for any."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.compiler.explore import mechanism
from driftlab.compiler.explore.episode import CaseField, ExploreAction, Factor, HiddenRule, Visible
from driftlab.compiler.language.ir import Apply, Var

FIELDS = (
    CaseField("heat", "decimal", 0, 100, None, "", "°C"),
    CaseField("load", "integer", 0, 10, None, "", ""),
)
MARGINS = (Factor("heat", "rising", threshold=50), Factor("load", "falling", threshold=4))
KNOTS = (-0.5, 0.0, 0.5)


def visible(actions=4):
    return Visible(
        "", "", FIELDS, tuple(ExploreAction(f"a{n}", "") for n in range(actions)), (), True, 1, 1, 1
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (
            HiddenRule(
                "additive",
                (Factor("heat", "rising", 0.75), Factor("load", "falling", -0.25)),
                KNOTS,
                bias=0.1,
            ),
            [0.55, 0.075],
        ),
        (HiddenRule("conjunctive", MARGINS, KNOTS), [-0.2, -0.6]),
        (HiddenRule("disjunctive", MARGINS, KNOTS), [0.6, 0.1]),
        (HiddenRule("lexicographic", MARGINS, KNOTS, band=0.3), [0.6, -0.6]),
        (HiddenRule("conjunctive", MARGINS, (-0.5, -0.4, 0.0)), [0.25, -1.0]),
    ],
)
def test_scores_worked_out_by_hand(rule, expected):
    """The margins of the two cases are (0.6, -0.2) and (0.1, -0.6)."""
    assert mechanism.scores(rule, FIELDS, [(80, 5), (55, 7)]) == pytest.approx(expected)


def test_four_actions_have_the_published_utilities():
    closeness = np.exp(-8 * (0.1 - np.array([-0.75, -0.25, 0.25, 0.75])) ** 2)
    assert mechanism.utilities_at(np.array([0.1]), 4)[0] == pytest.approx(
        (4 * closeness / closeness.sum() - 1) / 3
    )


def test_a_tie_goes_to_the_weaker_action():
    assert mechanism.best_at(np.array([-0.5, 0.0, 0.5, 0.5001]), 4).tolist() == [0, 1, 2, 3]


@settings(derandomize=True, deadline=None)
@given(st.floats(-1, 1), st.integers(2, 16))
def test_the_best_action_earns_the_most_and_a_blind_choice_earns_nothing(score, actions):
    (earned,), (best,) = (
        of(np.array([score]), actions) for of in (mechanism.utilities_at, mechanism.best_at)
    )
    assert earned[best] == pytest.approx(earned.max())
    assert earned.mean() == pytest.approx(0)


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["conjunctive", "disjunctive"]), st.floats(0, 100), st.floats(0, 100), st.integers(0, 10)
)
def test_more_of_a_rising_factor_never_weakens_the_action(family, one, other, load):
    less, more = mechanism.best_actions(
        HiddenRule(family, MARGINS, KNOTS), visible(), [(heat, load) for heat in sorted((one, other))]
    )
    assert less <= more


def test_a_formula_without_a_value_scores_in_the_middle():
    rule = HiddenRule("formula", (), (1.0, 2.0, 3.0), evidence=Apply("/", (Var("heat"), Var("load"))))
    assert mechanism.scores(rule, FIELDS, [(5, 0), (5, 2)]).tolist() == [0.0, 0.25]
    assert np.isfinite(mechanism.utilities(rule, visible(3), [(5, 0)])).all()
