"""One more change in a compiled stream, as a fork makes it."""

import pytest

from driftlab.compiler import InputError, SpecError
from driftlab.compiler.language.spec_text import SpecText
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.serve.world.policy import in_force
from driftlab.compiler.spec import Spec
from tests.support.serve_specs import extended, judged

TIMELINE = """timeline {
    window a { serve = 10; test = 6 }
    change { introduce hazard }
    window b { serve = 10; test = 6 }
    change { set most = 25 }
    window c { serve = 10; test = 6 }
    change { restore b }
    window d { serve = 10; test = 6 }
}"""


@pytest.fixture(scope="module")
def spec():
    return Spec(SpecText("desk.drift", {"desk.drift": extended(TIMELINE)}))


@pytest.fixture(scope="module")
def episode(spec):
    return spec.scenario("desk").sample(SampleKey(0, "desk", None, 0))


def limits(episode):
    return [in_force(episode.hidden, index).values["most"] for index in range(4)]


def test_later_changes_apply_on_top_and_the_tasks_stay(spec, episode):
    forked = spec.changed(episode, "b", "set most = 5")
    assert limits(forked) == [20, 5, 25, 5]
    assert (forked.visible, forked.certificate) == (episode.visible, {})


def test_the_tasks_are_judged_and_classed_afresh(spec, episode):
    forked = spec.changed(episode, "a", "set most = 30; remove fragile")
    for placed, case, truth in judged(forked):
        parcel = case.values(case.lines[0][0])["p"]
        if placed.window == 0:
            assert bool(truth.calls) == (parcel["weight"] <= 30)
            assert placed.tag.hidden == (parcel["holds"] == "glass")


def test_a_fork_of_a_fork_keeps_both_changes(spec, episode):
    forked = spec.changed(spec.changed(episode, "c", "set most = 7"), "a", "set most = 9")
    assert limits(forked) == [9, 9, 7, 9]


def test_a_bad_place_or_line_is_named(spec, episode):
    with pytest.raises(InputError, match="Choose from: a, b, c, d"):
        spec.changed(episode, "w9", "set most = 5")
    with pytest.raises(SpecError, match=r"(?s)--change:1:5.*Did you mean `most`"):
        spec.changed(episode, "b", "set mots = 5")
