"""Logic rules out the targets that no task can meet, and no others."""

import itertools

import pytest

from driftlab.compiler.language.evaluate import evaluator
from driftlab.compiler.language.ir import Apply, Var
from driftlab.compiler.serve.sample.feasibility import choices_in, truth_patterns
from driftlab.compiler.serve.world.workspace import World
from tests.support.serve_specs import extended
from tests.support.specs import episodes_of, write_spec

WORDS = ["card", "cash", "voucher"]
IS_LISTED = Apply("in", (Var("payment"), Var("listed")))
POLICIES = [
    {"listed": listed, "turned": turned}
    for listed in (["card"], ["card", "cash"], ["cash", "voucher"])
    for turned in (False, True)
]


@pytest.mark.parametrize(
    "condition",
    [IS_LISTED, Apply("!=", (IS_LISTED, Var("turned"))), Apply("==", (Var("turned"), IS_LISTED))],
)
def test_the_patterns_of_a_choice_are_exactly_those_of_its_words(condition):
    holds = evaluator(condition)
    for policies in itertools.product(POLICIES, repeat=3):
        occurring = {tuple(holds(policy | {"payment": word}) for policy in policies) for word in WORDS}
        assert truth_patterns(condition, policies, {Var("payment"): WORDS}) == occurring
        assert truth_patterns(condition, policies, {}) >= occurring


def test_a_choice_is_known_by_its_words_unless_it_may_be_none(tmp_path):
    field = "field credit:  decimal(0..100)"
    text = extended("""
        rule members: send {
          when = p.sender.plan == plus and p.sender.club == gold; then = refuse; says = "Not for members."
        }
    """)
    more = "field plan: choice(basic, plus); field club: choice(gold, silver) { optional = 50% }"
    (episode,) = episodes_of(write_spec(tmp_path, text.replace(field, more)))
    world = World(episode.visible)
    words = {rule.name: list(choices_in(rule, world).values()) for rule in episode.hidden.rules}
    assert words["members"] == [["basic", "plus"]]
    assert words["heavy"] == []
