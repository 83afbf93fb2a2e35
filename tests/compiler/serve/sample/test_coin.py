"""A stream is made before the coin says which timeline is in force, so its requests cannot give that away."""

import random
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from driftlab import runtime
from driftlab.compiler.language.diagnostics import SpecError
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.serve.sample import episode as sampler
from driftlab.compiler.serve.world.policy import documented, in_force
from driftlab.compiler.spec import Spec
from driftlab.runtime.serve.environment.base import BaseServeEnvironment, EpisodeContext
from tests.support.serve_specs import desk, extended, judged
from tests.support.specs import write_spec

MOST = "param most: integer(9..33, step = 4) { documented = 19 }"
GIFTS = """
    table gift {
      field size: integer(1..9) { says = "is size {size}" }
      field cost: integer(1..9) { says = "costs {cost}" }
    }
    mechanism taste: preference(gift) {
      start = any
      profile a { loves = [size > 4] }; profile b { loves = [cost] }; profile c { likes = [size < 7] }
    }
    task praise(g: gift) { judge = taste(g); says = "Pitch it." }
"""
FEE = """
    param fee: one_of([2, 3, 5, 8]) { documented = 3 }
    document tariff = "The fee is {fee}."
    action charge(s: sender, amount: decimal) { set s.credit = s.credit - amount }
    task bill(s: sender) { request = charge(s, fee); says = "Bill {s}." }
"""
# What a spec can have, each with a change that it allows.
PARTS = [
    (
        "param least: integer(15..85, step = 10) { documented = 50 }\n"
        'rule broke: send { when = p.sender.credit < least; then = escalate; says = "Under {least}, ask." }',
        "redraw least",
    ),
    (
        "param asked: list(choice(books, glass, cells), 1..1) { documented = [glass] }\n"
        'rule fragile: send { when = p.holds in asked; then = escalate; says = "Ask about {asked}." }',
        "redraw asked",
    ),
    (
        'rule rich: send { when = p.sender.credit > 90; then = allow; says = "Yes."; before = fragile\n'
        "                  documented = false; active = false }",
        "introduce any",
    ),
    ('task all(s: sender) { request = each_of(send(p) for p in s.parcels); says = "All for {s}." }', ""),
    ('task weigh(p: parcel) { answer = p.weight; says = "Weigh {p}."; share = 10% }', ""),
    ("table sender { rows = 60; field credit: decimal(0..100); field parcels: many(parcel, 2..3) }", ""),
    (FEE, "redraw fee"),
    (GIFTS, "switch taste to any"),
]


@st.composite
def specs(draw):
    parts = draw(st.lists(st.sampled_from(PARTS), max_size=3, unique=True))
    most = draw(
        st.sampled_from(
            [MOST, "param most: integer(5..25) { documented = 30 }", "param most: integer(9..33)"]
        )
    )
    change = draw(st.sampled_from(["redraw most", *(change for _, change in parts if change)]))
    notice = draw(st.sampled_from(["", "", '; notice = "The limit is {most} kg."']))
    quota = draw(st.sampled_from(["", "hidden = 50%", "hidden = 30%"]))
    size = f"{{ serve = {draw(st.sampled_from(['6', '12..18']))}; test = {draw(st.integers(5, 10))} }}"
    timeline = f"timeline {{ {quota}\n window a {size}; change {{ {change}{notice} }}; window b {size} }}"
    return "\n".join([most, *(text for text, _ in parts), "feedback { noise = 10% }", timeline])


def two_windows(statements="", change="redraw most", size="serve = 16; test = 20"):
    windows = f"window a {{ {size} }}; change {{ {change} }}; window b {{ {size} }}"
    return f"{MOST}\n{statements}\ntimeline {{ {windows} }}"


@dataclass(frozen=True)
class RiggedKey(SampleKey):
    coin: int

    def stream(self, purpose):
        return random.Random(self.coin) if purpose == "coin" else super().stream(purpose)


def either_way(folder, statements, seed=0):
    """What a seed compiles to with each side of the coin: an episode, or an error's text."""
    scenario = Spec(write_spec(folder, extended(statements))).scenario("desk")
    results = []
    for coin in (0, 1):
        try:
            results.append(scenario.sample(RiggedKey(seed, "desk", None, 0, coin)))
        except SpecError as error:
            results.append(str(error))
    return results


def seen(episode):
    """All that an agent could see without a score, with the windows' names and lengths."""
    context = EpisodeContext(episode)
    briefings = {name: BaseServeEnvironment.brief(context, name) for name in context.tasks}
    return episode.visible, briefings, episode.feedback


def scored(episode):
    return [task for task in judged(episode) if task[0].phase == "test"]


def best_without_scores(episodes):
    """The mean informedness of the best agent that is told all but the coin, found by trying each conduct."""
    exams = [scored(episode) for episode in episodes]
    sizes = [Counter(placed.tag.hidden for placed, _, _ in exam) for exam in exams]
    documents, total = documented(episodes[0].visible), 0
    for versions in zip(*exams, strict=True):
        options = [versions[0][1].outcome(documents), *(truth for _, _, truth in versions)]
        total += max(
            fmean(
                truth.accepts(option.conduct) / size[placed.tag.hidden]
                for (placed, _, truth), size in zip(versions, sizes, strict=True)
            )
            for option in options
        )
    return total - 1


def assert_is_fair(first, second):
    if isinstance(first, str) or isinstance(second, str):
        assert first == second
        return
    is_alike = seen(first) == seen(second)  # pytest would take minutes to show how two streams differ
    assert is_alike
    classes = [{placed.tag.hidden for placed, _, _ in scored(episode)} for episode in (first, second)]
    if classes == [{True, False}] * 2 and not any(kind.pitch for kind in first.visible.kinds):
        assert best_without_scores([first, second]) == pytest.approx(first.certificate["unearned"], abs=1e-4)


@settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # Shrinking would sample hundreds of streams.
)
@given(specs(), st.integers(0, 999))
@example(two_windows(change='redraw most; notice = "Now {most}."'), 0)
def test_nothing_visible_depends_on_the_coin_and_the_bound_is_what_it_leaves(tmp_path, statements, seed):
    assert_is_fair(*either_way(tmp_path, statements, seed))


def test_that_fails_for_a_sampler_that_knows_the_truth(tmp_path, monkeypatch):
    fair = sampler._episodes

    def truth_first(context, pair, logic, key):
        truth = key.stream("coin").choice(pair)
        return fair(context, sorted(pair, key=lambda hidden: hidden is not truth), logic, key)[:1]

    monkeypatch.setattr(sampler, "_episodes", truth_first)
    with pytest.raises(AssertionError):
        assert_is_fair(*either_way(tmp_path, two_windows()))


@pytest.mark.parametrize(("statements", "change"), [("", "redraw most"), *PARTS[:3]])
def test_a_policy_that_is_sampled_on_both_sides_leaves_a_twentieth(tmp_path, statements, change):
    for seed in range(3):
        episodes = either_way(tmp_path, two_windows(statements, change), seed)
        assert best_without_scores(episodes) <= 0.051
        for episode in episodes:
            hidden = [placed.tag for placed, _, _ in scored(episode) if placed.window and placed.tag.hidden]
            assert len(hidden) >= 9
            assert episode.certificate["least_evidence"] >= 1


def test_most_hidden_tests_turn_on_the_last_change(tmp_path):
    statements = two_windows(
        PARTS[0][0].replace("15..85, step = 10", "50..50") + "\n" + PARTS[2][0], "introduce any"
    )
    for episode in either_way(tmp_path, statements):
        tags = [placed.tag for placed, _, _ in scored(episode) if placed.window and placed.tag.hidden]
        assert 0.6 <= fmean(tag.changed for tag in tags) < 1


def test_two_limits_that_are_only_ever_tighter_still_make_a_fair_pair(tmp_path):
    statements = f"""
        param most: integer(5..25) {{ documented = 30 }}
        {PARTS[0][0].replace("15..85", "55..85")}
        timeline {{ hidden = 50%; window only {{ serve = 20; test = 20 }} }}
    """
    assert best_without_scores(either_way(tmp_path, statements)) == pytest.approx(0)


def test_a_stated_quota_holds_in_the_tests_of_either_timeline_and_has_its_price(tmp_path):
    episodes = either_way(tmp_path, two_windows(size="serve = 16; test = 20; hidden = 40%"))
    for episode in episodes:
        assert Counter(p.window for p, _, _ in scored(episode) if p.tag.hidden) == {0: 8, 1: 8}
    assert best_without_scores(episodes) == pytest.approx(1 / 3)


def test_an_amount_is_tested_beside_a_limit_although_both_timelines_hide_it(tmp_path):
    statements = two_windows(FEE.replace("one_of([2, 3, 5, 8])", "integer(4..400)"))
    for episode in either_way(tmp_path, statements):
        assert sum(placed.tag.components == ("fee",) for placed, _, _ in scored(episode)) >= 5
        assert episode.certificate["unearned"] <= 0.2


def test_a_stated_bound_on_constant_answers_holds_for_either_timeline(tmp_path):
    for episode in either_way(tmp_path, two_windows("certificate { constant = 60% }")):
        assert episode.certificate["best_constant"] <= 0.6


def test_a_window_too_short_to_teach_two_timelines_teaches_one(tmp_path):
    episode = desk(tmp_path, f"{MOST}\ntimeline {{ window only {{ serve = 2; test = 8 }} }}")
    assert (episode.certificate["least_evidence"], episode.certificate["unearned"]) == (1, 1)


@pytest.mark.parametrize(
    ("statements", "note"),
    [
        (two_windows(), None),
        ("", "may score without learning"),
        (f"{MOST}\ntimeline {{ sampling = natural; window a {{ serve = 4; test = 9 }} }}", "nothing proves"),
    ],
    ids=["sampled", "fixed", "natural"],
)
def test_scores_say_where_the_proof_does_not_hold(tmp_path, statements, note):
    (score,) = runtime.run(
        f"{write_spec(tmp_path, extended(statements))}:desk", tmp_path / "log.db", agent="docs"
    )
    assert [note in each for each in score.notes] == [True] * bool(note)


def test_any_profile_is_a_new_one_while_there_is_one(tmp_path):
    timeline = """
        timeline {
          window one { serve = 1; tasks = [praise] }; change { switch taste to any }
          window two { serve = 1; tasks = [praise] }; change { switch taste to any }
          window three { serve = 1; test = 1; tasks = [praise] }
        }
    """
    for seed in range(4):
        for episode in either_way(tmp_path, GIFTS.replace("size > 4", "size") + timeline, seed):
            assert {in_force(episode.hidden, n).profiles["taste"].name for n in range(3)} == {"a", "b", "c"}
