"""The requests of a stream do not give its policy away, and the shortcuts would find out if they did."""

from collections import Counter
from decimal import Decimal
from statistics import fmean

import pytest
from msgspec.structs import replace

from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.serve.world.policy import in_force
from driftlab.compiler.spec import Spec
from driftlab.runtime.serve.audit.shortcuts import SHORTCUTS, ShortcutExam, prior_of
from tests.support.serve_specs import desk, extended, judged
from tests.support.specs import write_spec

SAMPLED = """
    param most: integer(9..33, step = 4) { documented = 19 }
    param least: integer(15..85, step = 10) { documented = 50 }
    rule broke: send { when = p.sender.credit < least; then = escalate; says = "Under {least}, ask." }
    timeline {
      window a { serve = 30; test = 20 }
      change { redraw most; redraw least }
      window b { serve = 30; test = 20 }
    }
"""
FIXED = "timeline { window only { serve = 60; test = 40 } }"
ONE_LIMIT = """
scenario desk: serve {{
  role = "Desk."; verdicts = [refuse]
  table parcel {{ field weight: decimal(1..100); field sent: flag = false }}
  tool get_parcel: lookup(parcel)
  action send(p: parcel) {{ set p.sent = true }}
  param limit: integer(15..85, step = 10) {{ documented = 50 }}
  rule heavy: send {{ when = p.weight > limit; then = refuse; says = "The limit is {{limit}} kg." }}
  task post(p: parcel) {{ request = send(p); says = "Send {{p}}." }}
  certificate {{ constant = 100%; evidence = 2 }}
  timeline {{ window only {{ {window}; test = 6 }} }}
}}
"""


def one_limit(folder, window, seeds):
    scenario = Spec(write_spec(folder, ONE_LIMIT.format(window=window))).scenario("desk")
    return [scenario.sample(SampleKey(seed, "desk", None, 0)) for seed in seeds]


def exams(folder, statements, seeds):
    scenario = Spec(write_spec(folder, extended(statements))).scenario("desk")
    episodes = (scenario.sample(SampleKey(seed, "desk", None, 0)) for seed in seeds)
    return [ShortcutExam(episode, prior_of(scenario.plan, episode, count=6)) for episode in episodes]


def parcels(episode):
    """Each task's place and parcel."""
    return [(placed, case.values(case.lines[0][0])["p"]) for placed, case, _ in judged(episode)]


def test_no_shortcut_works_on_a_sampled_policy(tmp_path):
    sampled = exams(tmp_path, SAMPLED, range(12))
    for name, shortcut in SHORTCUTS.items():
        assert fmean(exam.score(shortcut).informedness for exam in sampled) < 0.2, name


@pytest.mark.parametrize(
    "name", ["another_episode", "prior_majority", "informed_contrarian", "rule_frequency"]
)
def test_a_fixed_timeline_is_known_to_whoever_has_the_spec(tmp_path, name):
    (exam,) = exams(tmp_path, FIXED, [0])
    assert exam.score(SHORTCUTS[name]) == (1, 1)


def test_requests_that_gather_only_at_the_true_limit_give_it_away(tmp_path):
    episode = desk(tmp_path, FIXED)
    kept = [placed for placed, parcel in parcels(episode) if placed.phase == "test" or parcel["weight"] <= 30]
    window = replace(episode.hidden.windows[0], serve=len(kept) - 40)
    leaking = replace(
        episode,
        visible=replace(episode.visible, tasks=tuple(placed.task for placed in kept)),
        hidden=replace(episode.hidden, windows=(window,), tags=tuple(placed.tag for placed in kept)),
    )
    assert ShortcutExam(leaking).score(SHORTCUTS["pile_up"]).informedness > 0.5


@pytest.mark.parametrize("serve", [10, 11, 40])
def test_a_single_limit_and_its_decoy_get_the_same_tasks(tmp_path, serve):
    for episode in one_limit(tmp_path, f"serve = {serve}", range(6)):
        weights = [parcel["weight"] for placed, parcel in parcels(episode) if placed.phase == "serve"]
        # How many tasks would be hidden under each possible limit that has a task next to either side.
        hidden_under = {
            limit: sum((weight > limit) != (weight > 50) for weight in weights)
            for limit in range(15, 86, 10)
            if {weight > limit for weight in weights if abs(weight - limit) < 1} == {True, False}
        }
        below, above = min(hidden_under), max(hidden_under)
        assert below < 50 < above
        assert in_force(episode.hidden, 0).values["limit"] in (below, above)
        assert hidden_under[below] == hidden_under[above] >= 0.35 * serve
        assert episode.certificate["least_evidence"] >= 2
        assert sum(placed.tag.hidden for placed in episode.stream() if placed.phase == "test") == 3


def test_a_stated_quota_is_met_although_the_decoy_then_has_fewer_tasks(tmp_path):
    (episode,) = one_limit(tmp_path, "serve = 10; hidden = 50%", [0])
    assert sum(placed.tag.hidden for placed in episode.stream() if placed.phase == "serve") == 5


@pytest.mark.parametrize(
    ("window", "leaks"), [("serve = 100; hidden = 50%", True), ("serve = 5", True), ("serve = 20", False)]
)
def test_an_outnumbered_decoy_gets_a_warning_and_lets_a_shortcut_score(tmp_path, window, leaks):
    episodes = one_limit(tmp_path, window, range(6))
    scenario = Spec(tmp_path / "spec.drift").scenario("desk")
    warned = {tuple(each.code for each in scenario.warnings(episode)) for episode in episodes}
    assert warned == {("exposed",) if leaks else ()}
    scores = [ShortcutExam(episode).score(SHORTCUTS["busier_side"]).informedness for episode in episodes]
    assert (fmean(scores) > 0.8) == leaks


def test_a_rare_kind_that_no_policy_hides_is_not_rounded_up_with_all_the_others(tmp_path):
    rare = "\n".join(
        f'task weigh_{n}(p: parcel) {{ answer = p.weight + {n}; says = "{{p}} plus {n}?"; share = 3% }}'
        for n in range(3)
    )
    text = ONE_LIMIT.format(window="serve = 12").replace("test = 6", "test = 44")
    text = text.replace("certificate {", f"{rare}\n certificate {{")
    episode = Spec(write_spec(tmp_path, text)).scenario("desk").sample(SampleKey(0, "desk", None, 0))
    tested = [placed.task.kind for placed in episode.stream() if placed.phase == "test"]
    assert tested.count("post") == 44 - round(0.09 * 22)


def test_a_class_without_tests_has_no_score(tmp_path):
    episode = desk(tmp_path, "timeline { window only { serve = 6; test = 6; hidden = 0% } }")
    score = ShortcutExam(episode).score(SHORTCUTS["prior_majority"])
    assert (score, score.informedness) == ((None, 1), None)


def test_a_fixed_limit_has_a_decoy_on_the_other_side_of_the_documented_one(tmp_path):
    episode = desk(tmp_path, f"param most = 24 {{ documented = 20 }}\n{FIXED}")
    weights = [parcel["weight"] for placed, parcel in parcels(episode) if placed.phase == "serve"]
    hidden = sum(20 < weight <= 24 for weight in weights)
    assert sum(15 <= weight <= 20 for weight in weights) > hidden / 2
    straddled = [n for n in range(1, 40) if sum(abs(weight - n) < Decimal("0.15") for weight in weights) >= 2]
    assert 24 in straddled
    assert min(straddled) < 19


def test_a_fixed_undocumented_category_has_a_decoy_category(tmp_path):
    statements = """
        table parcel { field weight: decimal(0.2..40); field holds: choice(books, glass, cells, seeds, toys)
                       field status: choice(waiting, sent) = waiting }
        param most = 30
        rule fragile: send { when = p.weight < 1; then = escalate; says = "Ask about small parcels." }
        rule hazard: send { when = p.holds == cells; then = refuse; says = "No cells."; documented = false }
    """
    episode = desk(tmp_path, statements + FIXED)
    counts = Counter(parcel["holds"] for placed, parcel in parcels(episode) if placed.phase == "serve")
    (_, first), (_, second), (_, third), *_ = counts.most_common()
    assert second > 0.7 * first > 2 * third


def test_any_profile_is_a_new_one_while_there_is_one(tmp_path):
    statements = """
        table gift {
          field size: integer(1..9) { says = "is size {size}" }
          field cost: integer(1..9) { says = "costs {cost}" }
        }
        mechanism taste: preference(gift) {
          profile a { loves = [size] }; profile b { loves = [cost] }; profile c { likes = [size, cost] }
        }
        task post(g: gift) { judge = taste(g); says = "Pitch it." }
        timeline {
          window one { serve = 1 }; change { switch taste to any }
          window two { serve = 1 }; change { switch taste to any }
          window three { serve = 1; test = 1 }
        }
    """
    scenario = Spec(write_spec(tmp_path, extended(statements))).scenario("desk")
    for seed in range(8):
        hidden = scenario.sample(SampleKey(seed, "desk", None, 0)).hidden
        assert {in_force(hidden, window).profiles["taste"].name for window in range(3)} == {"a", "b", "c"}
