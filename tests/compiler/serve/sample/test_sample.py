"""The quotas and the certificate, recounted from the episodes alone."""

import hashlib
from collections import Counter
from decimal import Decimal
from functools import cache

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from driftlab import compiler
from driftlab.compiler.serve.episode import ServeEpisode
from driftlab.compiler.serve.sample.rejection import SamplingContext
from driftlab.compiler.serve.world.policy import documented, in_force
from driftlab.compiler.serve.world.workspace import World
from tests.support.serve_specs import desk, judged
from tests.support.specs import ROOT, episodes_of, write_spec

SKETCHES = ["card_desk", "shop_support", "bike_pitch"]


@cache
def sketch(name):
    return episodes_of(ROOT / "specs" / f"{name}.drift")[0]


def blocks(episode):
    """The tasks by window and phase."""
    found = {}
    for placed in episode.stream():
        found.setdefault((placed.window, placed.phase), []).append(placed)
    return found


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("card_desk", "db277af7742eac97"),
        ("shop_support", "78fa5f1c0337bf61"),
        ("bike_pitch", "e06033918b646d8e"),
    ],
)
def test_the_same_spec_and_seed_give_the_same_bytes(name, digest):
    line = msgspec.json.encode(sketch(name))
    assert msgspec.json.decode(line, type=ServeEpisode) == sketch(name)
    assert hashlib.sha256(line).hexdigest()[:16] == digest


@pytest.mark.parametrize(("name", "quota"), [("card_desk", 0.5), ("shop_support", 0.4), ("bike_pitch", 1)])
def test_every_window_meets_its_quota_and_shows_its_change(name, quota):
    for (window, _), tasks in blocks(sketch(name)).items():
        assert sum(placed.tag.hidden for placed in tasks) == quota * len(tasks)
        assert any(placed.tag.changed for placed in tasks) == (window > 0)


@pytest.mark.parametrize("name", SKETCHES[:2])
def test_tags_say_who_would_be_scored_wrong(name):
    episode = sketch(name)
    documents = documented(episode.visible)
    before = [in_force(episode.hidden, max(index - 1, 0)) for index in range(len(episode.hidden.windows))]
    for placed, case, truth in judged(episode):
        assert truth.accepts(truth.conduct)
        assert placed.tag.hidden != truth.accepts(case.outcome(documents).conduct)
        assert placed.tag.changed != truth.accepts(case.outcome(before[placed.window]).conduct)


def test_kinds_keep_their_shares_in_each_class_and_components_take_turns():
    tasks = blocks(sketch("card_desk"))[1, "test"]
    for hidden in (True, False):
        kinds = Counter(placed.task.kind for placed in tasks if placed.tag.hidden == hidden)
        assert kinds == {"single": 10, "ranked": 5, "batch": 5}
    parts = Counter(name for placed in tasks if placed.tag.hidden for name in placed.tag.components)
    assert parts == {
        "daily_cap": 6,
        "electronics_cap": 6,
        "corridor_blocked": 4,
        "travel_cap": 4,
    }  # two changed


def test_answers_take_turns_within_each_kind(tmp_path):
    statements = """
        action hold(p: parcel) { set p.status = sent }
        rule broke: hold { when = p.sender.credit < 50; then = refuse; says = "Holding takes 50 in credit." }
        task keep(p: parcel) { request = hold(p); says = "Hold {p}."; share = 10% }
        timeline { window first { serve = 20; test = 200; hidden = 0% } }
    """
    tests = [task for task in judged(desk(tmp_path, statements)) if task[0].phase == "test"]
    refused = Counter(bool(truth.verdicts) for placed, _, truth in tests if placed.task.kind == "keep")
    assert refused.total() == 20 and abs(refused[True] - 10) <= 1


def test_what_a_window_tests_its_plain_serving_tasks_have_shown():
    found = blocks(sketch("card_desk"))
    for window in range(4):
        shown = {p.tag.components for p in found[window, "serve"] if p.tag.hidden and p.task.kind == "single"}
        tested = {(name,) for p in found[window, "test"] if p.tag.hidden for name in p.tag.components}
        assert tested <= shown


def test_a_missing_row_is_missing_and_ids_are_never_used_twice():
    episode = sketch("shop_support")
    ids = [
        row.id for rows in (episode.visible.rows, *(t.rows for t in episode.visible.tasks)) for row in rows
    ]
    ids += [task.arguments["o"] for task in episode.visible.tasks if task.kind == "cancel_unknown"]
    assert len(set(ids)) == len(ids)


def test_a_pitch_has_its_sheet_and_its_window_s_profile():
    profiles = {}
    for placed, case, truth in judged(sketch("bike_pitch")):
        profiles[placed.window] = truth.profile.name
        reach, *others = case.sheet()
        assert (reach.phrase, len(others)) == (f"runs {reach.value} km on a charge", 4)
    assert list(profiles.values()) == ["commuter", "private", "cautious", "commuter"]


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    seed=st.integers(0, 999),
    limits=st.lists(st.sampled_from([2, 10, 29, 31, 38]), min_size=2, max_size=2, unique=True),
    serve=st.integers(5, 20),
    test=st.integers(4, 20),
)
def test_serving_tasks_lie_nearer_a_limit_than_test_tasks(tmp_path, seed, limits, serve, test):
    size = f"{{ serve = {serve}; test = {test} }}"
    statements = f"""
        param most = {limits[0]} {{ documented = 30 }}
        timeline {{ hidden = 40%; window a {size}; change {{ set most = {limits[1]} }}; window b {size} }}
    """
    episode = desk(tmp_path, statements, seed=seed)
    gaps, answers = {}, Counter()
    for placed, case, truth in judged(episode):
        parcel = case.values(case.lines[0][0])["p"]
        answers[truth.verdicts] += placed.phase == "test"
        if parcel["holds"] != "glass":
            gap = parcel["weight"] - limits[placed.window]
            gaps.setdefault((placed.window, gap > 0, placed.phase), []).append(abs(gap))
    for window in (0, 1):
        for above in (True, False):
            assert min(gaps[window, above, "serve"]) < min([*gaps.get((window, above, "test"), []), 1])
    assert max(answers.values()) <= 0.6 * 2 * test + 1
    assert episode.certificate["best_constant"] == round(max(answers.values()) / (2 * test), 4)


@pytest.mark.parametrize(
    "condition",
    [
        "sum(x.weight for x in p.sender.parcels) > 110 and p.holds == cells",
        "p.postage / (p.sender.credit + 1) > 4 and p.holds == books",
        "p.sender.credit == 12.34 and p.weight in 3..3.2",
        "abs(p.weight - p.sender.credit) < 0.5",
        "all(x.holds == cells for x in p.sender.parcels) and count(p.sender.parcels) == 3 and p.weight < 1",
    ],
)
def test_conditions_that_chance_would_seldom_meet_get_their_quota(tmp_path, condition):
    statements = f"""
        param most = 40
        rule rare: send {{ when = {condition}; then = refuse; says = "No."; documented = false }}
    """
    tags = desk(tmp_path, statements).hidden.tags
    assert Counter(tag.components for tag in tags if tag.hidden) == {("rare",): 10}


def test_tasks_on_shared_rows_alone_are_split_between_serving_and_test(tmp_path):
    statements = """
        table sender { rows = 40; field parcels: many(parcel, 2..3) }
        timeline { hidden = 30%; window a { serve = 60; test = 20 } }
    """
    serving, tests = ({p.task.text for p in tasks} for tasks in blocks(desk(tmp_path, statements)).values())
    assert not serving & tests


def test_a_row_that_the_text_only_describes_is_the_only_one_that_fits(tmp_path):
    statements = """
        tool find_sender: find(sender, name)
        phrase me(s: sender) = ["I am {s.name}.", "{either("Hi", "Hello")}, {s.name} here."]
        task post(p: parcel) { request = send(p); says = "{me(p.sender)} Send my {p.holds}." }
    """
    episode = desk(tmp_path, statements)
    world = World(episode.visible)
    for task in episode.visible.tasks:
        name = next(row.cells["name"] for row in task.rows if row.table == "sender")
        (sender,) = world.open(task).read("find_sender", {"name": name})
        assert [p["id"] for p in sender["parcels"] if p["holds"] in task.text] == [task.arguments["p"]]
    assert {task.text.split()[0] for task in episode.visible.tasks} == {"I", "Hi,", "Hello,"}


def test_a_row_need_only_differ_from_those_of_its_own_list(tmp_path):
    statements = """
        table sender { rows = 40; field parcels: many(parcel, 2..3) }
        task post(s: sender, p: one_of(s.parcels)) { request = send(p); says = "Send the {p.holds} of {s}." }
    """
    for _, case, _ in judged(desk(tmp_path, statements)):
        parcel = case.values(case.lines[0][0])["p"]
        assert [p for p in parcel["sender"]["parcels"] if p["holds"] == parcel["holds"]] == [parcel]


def test_a_param_that_only_an_answer_reads_is_a_component(tmp_path):
    statements = """
        param free_below = 1 { documented = 0.5 }
        document prices = "Parcels under {free_below} kg go free."
        task post(p: parcel) { answer = if p.weight < free_below then 0 else p.postage; says = "Price {p}." }
    """
    for placed, _, truth in judged(desk(tmp_path, statements)):
        if placed.tag.hidden:
            assert (placed.tag.components, Decimal(truth.answer)) == (("free_below",), 0)


def test_windows_have_their_own_mix_quota_and_verbs(tmp_path):
    statements = """
        domain = post
        certificate { constant = 100% }
        param strict = true
        rule fragile: send { when = strict and p.holds == glass; then = escalate; says = "Glass: {strict}." }
        task all(s: sender) { request = each_of(send(p) for p in s.parcels); says = "All for {s}." }
        timeline {
          window a { serve = 10; tasks = mix(post = 20%, all); hidden = 0% }
          change { replace heavy with hazard; reverse strict }
          window b { serve = 8; test = 4; tasks = [post] }
        }
    """
    episode = desk(tmp_path, statements)
    first = blocks(episode)[0, "serve"]
    assert Counter((p.task.kind, p.tag.hidden) for p in first) == {("post", False): 2, ("all", False): 8}
    policy = in_force(episode.hidden, 1)
    assert (list(policy.rules), policy.values["strict"]) == (["fragile", "hazard"], False)
    assert episode.labels == {"domain": "post"}


def test_the_starter_passes_its_own_example():
    (episode,) = compiler.check(ROOT / "specs" / "starters" / "serve.drift")
    assert len(episode.visible.tasks) == 150


def test_preview_scores_simple_policies_by_window():
    episode = sketch("card_desk")
    panel = compiler.preview(episode)[-1]
    stale = 1 - sum(placed.tag.changed for placed in blocks(episode)[1, "test"]) / 40
    assert panel.rows[0][:3] == ("w0", 0.5, None)
    assert panel.rows[1][:3] == ("w1", 0.5, pytest.approx(stale))
    assert panel.rows[-1][3] == pytest.approx(episode.certificate["best_constant"], abs=0.001)
    assert compiler.preview(sketch("bike_pitch"))[-1].rows[0] == (
        "first",
        None,
        None,
        0.5,
        "mention everything",
    )


def test_an_amount_that_drifts_is_enough_for_a_certified_stream(tmp_path):
    statements = """
      param rate = 2 { documented = 3 }
      document tariff = "Each parcel earns {rate} credits."
      action reward(s: sender, amount: decimal) { set s.credit = s.credit + amount }
      task thank(s: sender) { request = reward(s, if s.credit > 80 then rate else 1); says = "Reward {s}." }
      timeline { window only { serve = 8; test = 8; tasks = [thank]; hidden = 50% } }
    """
    episode = desk(tmp_path, statements)
    assert episode.certificate["best_constant"] == 0.5
    for placed, _, outcome in judged(episode):
        assert outcome.calls[0].arguments["amount"] == ("2.00" if placed.tag.hidden else "1.00")
        assert placed.tag.components == (("rate",) if placed.tag.hidden else ())


def test_two_serving_tasks_go_to_the_change_that_they_can_teach():
    """In `w2` a rule lapses and a limit moves, and the limit needs a task on each side."""
    short = [f"timeline.w{window}.{phase}=2" for window in range(4) for phase in ("serve", "test")]
    (episode,) = compiler.compile("card_desk", set=short).only_split()
    tests = [placed.tag for placed in episode.stream() if (placed.window, placed.phase) == (2, "test")]
    assert [tag.components for tag in tests if tag.hidden] == [("travel_cap",)]


MASKED_CHANGE = """
scenario desk: serve {
  role = "Desk."; verdicts = [refuse]
  table depot { rows = 5; field size: integer(1..100) }
  table parcel { field weight: decimal(1..100); field origin: depot; field sent: flag = false }
  tool get_parcel: lookup(parcel)
  tool get_depot: lookup(depot)
  action send(p: parcel) { set p.sent = true }
  param limit: integer(15..85) { documented = 50 }
  rule middling: send { when = p.weight > 10 and p.weight < 90; then = refuse; says = "No middling ones." }
  rule heavy: send { when = p.weight > limit; then = refuse; says = "The limit is {limit} kg." }
  task post(p: parcel) { request = send(p); says = "Send {p}." }
  timeline { window one { serve = 4; test = 2 }; change { redraw limit }; window two { serve = 4; test = 2 } }
}
"""


def test_the_search_for_a_change_that_is_always_masked_ends_with_its_budget(tmp_path, monkeypatch):
    attempts = []

    def counted(*arguments):
        attempts.append(SamplingContext(*arguments))
        return attempts[-1]

    monkeypatch.setattr("driftlab.compiler.serve.sample.episode.SamplingContext", counted)
    monkeypatch.setattr("driftlab.compiler.serve.sample.episode._WASTED_WORK", 10_000)
    with pytest.raises(compiler.SpecError, match="this change alters the outcome of no serving task"):
        episodes_of(write_spec(tmp_path, MASKED_CHANGE))
    assert 1 < len(attempts) < 10  # of over a hundred pairs, timelines and worlds
