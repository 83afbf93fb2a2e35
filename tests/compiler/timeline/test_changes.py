"""Explore and serve take the same forms of change, and a fork's change survives the later ones."""

import pytest

from driftlab.compiler import SpecError
from driftlab.compiler.language.spec_text import SpecText
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.serve.world.policy import in_force
from driftlab.compiler.spec import Spec
from tests.support.specs import from_format_1

FIELDS = """
  field heat: decimal(0..100); field load: decimal(0..100); field damp: decimal(0..100)
  action wait; action stop
  certificate { flips = 1%..99%; action_share = 5%..95%; factor_share = 1% }
"""
FACTORS = f"""explore {{ {FIELDS}
  mechanism m: additive {{
    factor heat: rising; factor load: rising; factor damp: rising {{ active = false }}
  }}
"""
FORMULA = f"""explore {{ {FIELDS}
  mechanism m: formula {{ param most = 2; evidence = heat - most * load }}
"""
SERVE = """serve {
  role = "You lend tools."; verdicts = [refuse]
  certificate { evidence = 0; constant = 100% }
  table kit { field days: integer(1..60); field sharp: flag; field out: flag = false }
  tool get_kit: lookup(kit)
  action lend(k: kit) { set k.out = true }
  param most = 10; param careful = false
  rule long: lend { when = k.days > most; then = refuse; says = "At most {most} days." }
  rule blade: lend { when = careful and k.sharp; then = refuse; says = "No blades: {careful}." }
  task borrow(k: kit) { request = lend(k); says = "May I have {k}?" }
"""


def compiled(base, *changes, index=0):
    """Windows w0, w1, … with one change between each two. An empty change is left out."""
    size = "{ serve = 10; test = 6 }" if base == SERVE else "{ batches = 2 }"
    lines = [f"window w0 {size}"]
    for number, steps in enumerate(changes, 1):
        lines += [f"change {{ {steps} }}" if steps else "", f"window w{number} {size}"]
    text = "\n".join([f"scenario s: {base} timeline {{", *lines, "} }"])
    spec = Spec(SpecText("s.drift", {"s.drift": text}))
    return spec, spec.scenario("s").sample(SampleKey(0, "s", None, index))


def values(episode, name):
    windows = episode.hidden.windows
    if episode.protocol == "explore":
        return [window.rule.params[name] for window in windows]
    return [in_force(episode.hidden, index).values[name] for index in range(len(windows))]


def test_a_later_reverse_turns_the_forks_value_round():
    spec, episode = compiled(SERVE, "set most = 30", "reverse careful")
    assert values(spec.changed(episode, "w1", "reverse careful"), "careful") == [False, True, False]


def test_a_later_plain_set_stays_absolute():
    spec, episode = compiled(SERVE, "set most = 30", "set careful = true")
    assert values(spec.changed(episode, "w1", "reverse careful"), "careful") == [False, True, True]


@pytest.mark.parametrize(
    ("base", "at", "first"), [(SERVE, "w1", 10), (FORMULA, "b3", 2)], ids=["serve", "explore"]
)
def test_an_expression_is_evaluated_again_on_top_of_a_fork(base, at, first):
    spec, episode = compiled(base, "", "set most = most * 2")
    assert values(episode, "most") == [first, first, 2 * first]
    assert values(spec.changed(episode, at, "set most = most + 1"), "most") == [
        first,
        first + 1,
        2 * first + 2,
    ]


def test_serve_samples_a_range_for_each_episode_and_a_fork_keeps_the_choice():
    sampled = [compiled(SERVE, "set most = 25..40", index=index) for index in range(4)]
    limits = [values(episode, "most")[1] for _, episode in sampled]
    assert len(set(limits)) > 1 and set(limits) <= set(range(25, 41))
    spec, episode = sampled[0]
    assert values(spec.changed(episode, "w0", "set most = 10..11"), "most") == [11, limits[0]]


def test_any_passes_over_what_a_serve_change_names():
    spec, episode = compiled(SERVE, "reverse any")
    assert values(episode, "careful") == [False, True]
    forked = spec.changed(episode, "w1", "remove any; remove long")
    assert forked.hidden.windows[1].state.active == ()


@pytest.mark.parametrize("stored", [lambda episode: episode, from_format_1], ids=["now", "1.0"])
@pytest.mark.parametrize("later", ["reverse heat", "replace heat with damp", "introduce damp", "remove heat"])
def test_a_forks_family_survives_a_later_change(later, stored):
    spec, episode = compiled(FACTORS, later)
    last = spec.changed(stored(episode), "b2", "switch m to conjunctive").hidden.windows[-1].rule
    assert last.family == "conjunctive"
    assert all(factor.threshold is not None and factor.weight is None for factor in last.factors)
    expected = episode.hidden.windows[-1].rule.factors
    assert [(f.field, f.direction) for f in last.factors] == [(f.field, f.direction) for f in expected]


@pytest.mark.parametrize("stored", [lambda episode: episode, from_format_1], ids=["now", "1.0"])
def test_a_forks_factors_survive_a_later_switch(stored):
    spec, episode = compiled(FACTORS, "switch m to disjunctive")
    last = spec.changed(stored(episode), "b2", "reverse heat; introduce damp").hidden.windows[-1].rule
    assert last.family == "disjunctive"
    assert [factor.direction for factor in last.factors] == ["falling", "rising", "rising"]


@pytest.mark.parametrize("base", [SERVE, FORMULA], ids=["serve", "explore"])
@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("most = 3", "starts with a verb"),
        ("restore w1", "not an earlier window"),
        ("set most = 1 / (most - most)", "cannot be done: it divides by zero"),
    ],
)
def test_both_protocols_give_the_same_diagnostic(base, steps, words):
    with pytest.raises(SpecError, match=words):
        compiled(base, steps)
