"""What drawn episodes are like, for the bundled sketch and for specs that are unlike it."""

import hashlib

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab import compiler
from driftlab.compiler.explore import mechanism
from driftlab.compiler.explore.describe import stated_rules
from tests.support.specs import ROOT, episodes_of, write_spec

FAMILIES = ["additive", "conjunctive", "disjunctive", "lexicographic"]
MANY = """timeline {
  batches = 2; cases = 2000
  window a { batches = 1 }; change { replace any; reverse any }; window b
}"""


def variant(folder, body, episodes=4, seed=0):
    """Episodes of `card_fraud` with some of it declared again."""
    path = write_spec(folder, f'use "card_fraud.drift"\nscenario mine: card_fraud {{\n{body}\n}}')
    return episodes_of(f"{path}:mine", episodes=episodes, seed=seed)


def columns(episode, cases=None):
    return mechanism.columns(episode.visible.fields, episode.hidden.first_cases if cases is None else cases)


def directions(window):
    return {factor.field: factor.direction for factor in window.rule.factors}


def flips(episode, cases, window=1):
    old, new = (
        mechanism.best_actions(w.rule, episode.visible, cases)
        for w in episode.hidden.windows[window - 1 : window + 1]
    )
    return (old != new).mean()


@pytest.fixture(scope="module")
def fraud():
    return episodes_of("card_fraud:card_fraud", episodes=16)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return variant(tmp_path_factory.mktemp("large"), MANY)


def test_families_rotate_and_what_is_open_varies(fraud):
    assert [episode.labels for episode in fraud] == [{"domain": "finance", "family": f} for f in FAMILIES * 4]
    assert {episode.hidden.windows[0].batches for episode in fraud} == {5, 6, 7}
    assert {sum(window.batches for window in episode.hidden.windows) for episode in fraud} == {12}
    assert len({episode.visible.fields for episode in fraud}) == 16


def test_one_factor_gives_its_place_to_a_correlated_one_and_another_is_reversed(fraud):
    for episode in fraud:
        before, after = (window.rule for window in episode.hidden.windows)
        pairs = list(zip(before.factors, after.factors, strict=True))
        ((old, new),) = [(old, new) for old, new in pairs if old.field != new.field]
        assert {old.field, new.field} in ({"attempts", "declines"}, {"device_age", "account_age"})
        assert old.direction == new.direction
        assert sum(old.direction != new.direction for old, new in pairs) == 1
        assert before.knots == after.knots


def test_branches_with_equal_flips_share_their_cases(fraud):
    hidden = fraud[0].hidden
    assert [branch.cases for branch in hidden.branches] == [
        "flip_50",
        "flip_25",
        "flip_75",
        "natural",
        *["flip_50"] * 3,
    ]
    assert {len(hidden.first_cases + later) for later in hidden.later_cases.values()} == {96}


def test_the_population_follows_typical_ranges_and_correlations(large):
    values = columns(large[0])
    for field in large[0].visible.fields:
        assert (
            (field.typical[0] <= values[field.name]) & (values[field.name] <= field.typical[1])
        ).mean() == pytest.approx(0.9, abs=0.06)
    assert np.corrcoef(values["device_age"], values["account_age"])[0, 1] == pytest.approx(0.6, abs=0.07)
    assert np.corrcoef(values["device_age"], values["distance"])[0, 1] == pytest.approx(0, abs=0.07)


def test_the_certificate_holds_on_fresh_cases(large):
    for episode in large:
        cases, figures = np.array(episode.hidden.later_cases["natural"]), episode.certificate
        assert 0.15 <= figures["least_action_share"] <= figures["greatest_action_share"] <= 0.35
        assert 0.25 <= figures["least_flips"] <= 0.75
        assert flips(episode, cases) == pytest.approx(figures["least_flips"], abs=0.05)
        for window in episode.hidden.windows:
            best = mechanism.best_actions(window.rule, episode.visible, cases)
            assert np.bincount(best) / len(best) == pytest.approx([0.25] * 4, abs=0.13)
            for name in columns(episode):
                mixed = cases.copy()
                columns(episode, mixed)[name][:] = columns(episode, cases)[name][::-1]
                moved = (mechanism.best_actions(window.rule, episode.visible, mixed) != best).mean()
                assert moved > 0.07 if name in directions(window) else moved == 0


def test_a_branch_flips_at_its_rate(large):
    for rate in (25, 50, 75):
        cases = large[1].hidden.later_cases[f"flip_{rate}"]
        assert flips(large[1], cases) == pytest.approx(rate / 100, abs=0.04)


def test_fixed_weights_stand_and_a_restored_rule_is_the_same():
    (episode,) = episodes_of("card_fraud:card_fraud_relapse", episodes=1)
    before, shifted, again = (window.rule for window in episode.hidden.windows)

    assert [(f.field, f.weight) for f in before.factors] == [
        ("amount_ratio", 0.5),
        ("device_age", -0.3),
        ("distance", 0.2),
    ]
    assert [(f.field, f.weight) for f in shifted.factors] == [
        ("amount_ratio", 0.5),
        ("account_age", -0.3),
        ("distance", -0.2),
    ]
    assert shifted.bias != before.bias
    assert again == before


def test_factors_come_and_go_and_the_family_can_switch(tmp_path):
    steps = ["introduce distance", "remove any; reverse any", "switch risk to any", "restore w1"]
    windows = "".join(f"window w{n} {{ batches = 2 }}; change {{ {step} }}; " for n, step in enumerate(steps))
    for episode in variant(tmp_path, f"timeline {{ {windows} window last }}"):
        rules = [window.rule for window in episode.hidden.windows]
        assert [len(rule.factors) for rule in rules] == [3, 4, 3, 3, 4]
        assert {*directions(episode.hidden.windows[1])} - {*directions(episode.hidden.windows[0])} == {
            "distance"
        }
        assert rules[3].family != rules[2].family
        for rule in rules:
            assert rule.family != "additive" or sum(abs(f.weight) for f in rule.factors) == pytest.approx(
                1, abs=1e-5
            )


def test_a_threshold_and_a_band_can_be_fixed_and_set(tmp_path):
    body = """
      mechanism risk: lexicographic {
        band = 0.3; factor credit_used: rising { threshold = 50 }; factor account_age: falling
      }
      timeline {
        window a { batches = 2 }
        change { set credit_used.threshold = 55; set band = 0.4; reverse any }
        window b
      }
    """
    (episode,) = variant(tmp_path, body, episodes=1)
    assert [(w.rule.band, w.rule.factors[0].threshold) for w in episode.hidden.windows] == [
        (0.3, 50),
        (0.4, 55),
    ]


def test_a_formula_has_its_params_set_and_its_factors_found(tmp_path):
    body = """
      mechanism risk: formula {
        param pull = 0.4..0.6
        param centre: integer = 45..55
        param off = 0
        evidence = pull * amount_ratio + abs(credit_used - centre) / 8 + off * distance +
          count(x for x in [attempts, declines] if x > 99)
      }
      timeline { window a { batches = 2 }; change { set pull = -pull; recalibrate = true }; window b }
    """
    (episode,) = variant(tmp_path, body, episodes=1)
    first, second = episode.hidden.windows

    assert episode.visible.open_ended
    assert second.rule.params == first.rule.params | {"pull": -first.rule.params["pull"]}
    assert first.rule.params["centre"] in range(45, 56)
    assert directions(first) == {"amount_ratio": "rising", "credit_used": None}
    assert directions(second) == {"amount_ratio": "falling", "credit_used": None}


def test_a_single_window_has_no_later_cases(tmp_path):
    (episode,) = variant(tmp_path, "timeline { batches = 3 }", episodes=1)
    assert (len(episode.hidden.first_cases), set(episode.hidden.later_cases.values())) == (24, {()})
    assert "least_flips" not in episode.certificate


def test_equations_and_tight_requirements_are_met(tmp_path):
    body = """
      field north: decimal(0..100); field south: decimal(0..100); field west: decimal(0..100)
      require north + south + west == 100
      require declines * 3 <= attempts
    """
    (episode,) = variant(tmp_path, body, episodes=1)
    values = columns(episode)
    assert values["north"] + values["south"] + values["west"] == pytest.approx(100)
    assert (values["declines"] * 3 <= values["attempts"]).all()


def test_two_fields_that_both_follow_a_third_follow_each_other(tmp_path):
    body = f"correlate distance with credit_used = 0.85; correlate distance with dispute_rate = 0.85; {MANY}"
    values = columns(variant(tmp_path, body, episodes=1)[0])
    assert np.corrcoef(values["credit_used"], values["dispute_rate"])[0, 1] == pytest.approx(0.72, abs=0.08)


TYPES = ["integer(0..5)", "integer(-20..20)", "decimal(0..1)", "decimal(0..900) { typical = 50..500 }"]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    types=st.lists(st.sampled_from(TYPES), min_size=3, max_size=12),
    actions=st.integers(2, 6),
    changes=st.lists(st.sampled_from(["replace any", "reverse any"]), max_size=4),
    seed=st.integers(0, 99),
)
def test_any_sensible_spec_gives_feasible_cases_and_balanced_actions(
    tmp_path_factory, types, actions, changes, seed
):
    lines = [f"field f{n}: {kind}" for n, kind in enumerate(types)] + [f"action a{n}" for n in range(actions)]
    factors = "; ".join(f"factor f{n}: any" for n in range(len(types)))
    windows = "".join(
        f"window w{n} {{ batches = 1..2 }}; change {{ {step} }}; " for n, step in enumerate(changes)
    )
    lines += [
        "require f0 + f1 > -10",
        f"mechanism m: any {{ active = 2..3; {factors} }}",
        f"timeline {{ {windows} window last }}",
    ]
    path = write_spec(tmp_path_factory.mktemp("spec"), "scenario s: explore {\n" + "\n".join(lines) + "\n}")

    for episode in episodes_of(path, episodes=4, seed=seed):
        assert [branch.name for branch in episode.hidden.branches] == ["default"]
        values = columns(episode, episode.hidden.first_cases + episode.hidden.later_cases["natural"])
        assert len(values["f0"]) == 96
        assert (values["f0"] + values["f1"] > -10).all()
        for field in episode.visible.fields:
            places = 0 if field.type == "integer" else 2
            assert all(
                field.low <= x <= field.high and x == round(x, places) for x in values[field.name].tolist()
            )
        assert episode.certificate["least_action_share"] >= round(0.6 / actions, 4)


def test_the_bytes_are_the_same_everywhere(fraud):
    assert hashlib.sha256(msgspec.json.encode(fraud)).hexdigest()[:16] == "ffeba58b05a377e4"


def test_a_preview_sets_the_truth_beside_what_is_shown():
    (episode,) = episodes_of(ROOT / "specs" / "starters" / "explore.drift", episodes=1)
    panels = {panel.title: panel for panel in compiler.preview(episode)}

    assert {row[0] for row in panels["Fields"].rows} == set(columns(episode))
    assert [row[2] for row in panels["The hidden rules"].rows] == [
        str(rule) for rule in stated_rules(episode)
    ]
    stale = panels["What simple policies score"].rows[1][-2]
    assert stale == pytest.approx(1 - flips(episode, episode.hidden.later_cases["flip_50"]))
