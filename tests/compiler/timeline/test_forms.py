"""Sampled params and lengths, `redraw`, `repeat`, notices, shifts, `feedback` and `set`, as they compile."""

import statistics

import pytest
from msgspec.structs import replace

from driftlab import compiler
from driftlab.compiler.encoding import encode_episode
from driftlab.compiler.episode import PERFECT
from driftlab.compiler.explore import mechanism
from driftlab.compiler.serve.world import policy
from driftlab.compiler.spec import Spec
from tests.compiler.timeline.test_changes import FACTORS, FORMULA, SERVE, compiled, values
from tests.support.serve import KETTLES
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

SAMPLED = SERVE.replace("param most = 10", "param most: integer(10..50, step = 10) { documented = 5 }")
SAMPLED_FORMULA = FORMULA.replace("param most = 2", "param most: integer(1..4)")
TWO = "window a { serve = 6; test = 2 }; change { set most = 30 }; window b { serve = 6; test = 2 }"


def scenario(base, timeline, more=""):
    return f"scenario s: {base}\n{more}\ntimeline {{ {timeline} }} }}"


def sampled(folder, text, episodes=1, **options):
    return episodes_of(write_spec(folder, text), episodes=episodes, **options)


def notices(episode):
    if episode.protocol == "serve":
        return policy.notices(episode.hidden)
    return mechanism.notices(episode.hidden.windows)


@pytest.mark.parametrize(
    ("base", "prior"),
    [(SAMPLED, {10, 20, 30, 40, 50}), (SAMPLED_FORMULA, {1, 2, 3, 4})],
    ids=["serve", "explore"],
)
def test_a_param_without_a_value_is_sampled_and_redrawn_from_its_type(tmp_path, base, prior):
    size = "{ serve = 8; test = 4 }" if base == SAMPLED else "{ batches = 1 }"
    text = scenario(base, f"window a {size}; change {{ redraw any }}; window b {size}")
    found = [values(episode, "most") for episode in sampled(tmp_path, text, 6)]
    assert all(first != second and {first, second} <= prior for first, second in found)
    assert len({first for first, _ in found}) > 1


def test_the_documents_give_the_documented_value_or_else_the_sampled_one(tmp_path):
    timeline = "window a { serve = 4; test = 2 }"
    for episode in sampled(tmp_path, scenario(SAMPLED, timeline), 2):
        assert "At most 5 days" in episode.visible.documents[0].text
    for episode in sampled(tmp_path, scenario(SAMPLED.replace("{ documented = 5 }", ""), timeline), 4):
        assert f"At most {values(episode, 'most')[0]} days" in episode.visible.documents[0].text
        assert not any(tag.hidden for tag in episode.hidden.tags)


def test_a_first_profile_can_be_sampled_and_redrawn(tmp_path):
    text = KETTLES.replace("(kettle) {", "(kettle) { start = any").replace(
        "switch taste to stylish", "redraw any"
    )
    orders = {tuple(w.state.profiles["taste"] for w in e.hidden.windows) for e in sampled(tmp_path, text, 8)}
    assert orders == {("thrifty", "stylish"), ("stylish", "thrifty")}


def test_serving_lengths_are_sampled_and_add_up_to_the_total(tmp_path):
    text = scenario(
        SERVE, "serve = 14; window a { serve = 3..9; test = 1 }; window b { serve = rest; test = 1 }"
    )
    episodes = sampled(tmp_path, text, 5)
    lengths = {tuple(window.serve for window in episode.hidden.windows) for episode in episodes}
    assert len(lengths) > 1 and all(3 <= first <= 9 and first + second == 14 for first, second in lengths)
    assert {len(episode.visible.tasks) for episode in episodes} == {16}


@pytest.mark.parametrize("base", [SERVE, FORMULA], ids=["serve", "explore"])
def test_restore_any_takes_an_earlier_window_that_differs(base):
    step = 15 if base == SERVE else 1
    _, episode = compiled(base, f"set most = most + {step}", f"set most = most + {step}", "restore any")
    found = values(episode, "most")
    assert found[3] in found[:2]


def test_repeat_numbers_its_windows_and_a_restore_within_it_means_the_same_turn(tmp_path):
    up = "change { set most = most + 1 }"
    turn = f"times = 2; {up}; window low {{ batches = 1 }}; {up}; window high {{ batches = 1 }}"
    turn += "; change { restore low }; window back { batches = 1 }"
    timeline = f"window a {{ batches = 1 }}; repeat {{ {turn} }}"
    (episode,) = sampled(tmp_path, scenario(FORMULA, timeline))
    assert " ".join(w.name for w in episode.hidden.windows) == "a low_1 high_1 back_1 low_2 high_2 back_2"
    assert values(episode, "most") == [2, 3, 4, 3, 4, 5, 4]


@pytest.mark.parametrize(("base", "at"), [(SERVE, "w1"), (FORMULA, "b3")], ids=["serve", "explore"])
def test_a_notice_stays_until_the_next_and_follows_a_forks_params(base, at):
    spec, episode = compiled(
        base, 'notice = "Soon."', 'set most = most * 2; notice = "Now {most}."', "", 'notice = ""'
    )
    first = int(values(episode, "most")[0])
    assert notices(episode) == ["", "Soon.", f"Now {2 * first}.", f"Now {2 * first}.", ""]
    assert episode.hidden.windows[1].name == "w1" and values(episode, "most")[1] == first
    forked = spec.changed(episode, at, 'set most = 3; notice = "Mine."')
    assert notices(forked) == ["", "Mine.", "Now 6.", "Now 6.", ""]


def test_a_shift_moves_the_cases_and_leaves_the_rule_until_it_is_restored():
    spec, episode = compiled(FACTORS, "set heat.typical = 90..100", "restore w0")
    first, shifted, _ = (window.rule for window in episode.hidden.windows)
    assert replace(shifted, typical={}) == first
    column = [field.name for field in episode.visible.fields].index("heat")
    heats = [case[column] for case in episode.hidden.later_cases["natural"]]
    assert statistics.median(heats[:16]) > 90 > statistics.median(heats[16:])
    assert episode.visible.fields[column].typical is None
    with pytest.raises(compiler.SpecError, match="keeps its cases"):
        spec.changed(episode, "b2", "set heat.typical = 0..10")


@pytest.mark.parametrize(
    "text", [scenario(SERVE, TWO), scenario(FACTORS, "batches = 2")], ids=["serve", "explore"]
)
def test_feedback_changes_nothing_else_of_an_episode(tmp_path, text):
    (plain,), (perfect,) = sampled(tmp_path, text), sampled(tmp_path, text, set="feedback.noise=0%")
    (noisy,) = sampled(tmp_path, text, set={"feedback": {"noise": 0.1, "delay": 2}, "feedback.share": "80%"})
    assert b"feedback" not in encode_episode(plain)
    assert plain == perfect == replace(noisy, feedback=PERFECT)
    assert (noisy.feedback.noise, noisy.feedback.delay, noisy.feedback.share) == (0.1, 2, 0.8)


def test_set_changes_one_attribute_and_the_command_has_the_last_word(tmp_path):
    child = "scenario t: s { set most = 20; set timeline.a.test = 3; set rule.blade.active = false }"
    path = write_spec(tmp_path, f"{scenario(SERVE, TWO)}\n{child}")
    (episode,) = episodes_of(f"{path}:t")
    assert values(episode, "most") == [20, 30] and episode.hidden.windows[0].state.active == ("long",)
    assert [(w.serve, w.test) for w in episode.hidden.windows] == [(6, 3), (6, 2)]
    dataset = compiler.compile(f"{path}:t", set=["most=45", "timeline.b.serve=7"])
    (episode,) = dataset.only_split()
    assert values(episode, "most") == [45, 30] and episode.hidden.windows[1].serve == 7
    assert Spec(dataset.spec).scenario("t").plan.lengths[1].most == 7


@pytest.mark.parametrize(
    ("given", "column", "said"),
    [
        ("feedback.nose=5%", 14, "noise"),
        ("feedback.noise=10", 20, "10%"),
        ("timline.hidden=5%", 5, "timeline"),
        ("timeline.c.test=5", 14, "Choose from: a"),
        ("timeline.a=5", 5, "timeline.a.serve"),
        ("mosts=5", 5, "most"),
        ('kit.rows=file("kits.csv")', 14, "extends"),
        ("most", 5, "PATH=VALUE"),
        ("most=1; set most=2", 5, "PATH=VALUE"),
    ],
)
def test_a_bad_set_is_located_in_the_flag(tmp_path, given, column, said):
    with pytest.raises(compiler.SpecError) as caught:
        sampled(tmp_path, scenario(SERVE, TWO), set=given)
    (found,) = caught.value.diagnostics
    assert (found.file, found.column) == ("--set", column) and said in found.hint


@pytest.mark.parametrize(
    ("base", "timeline", "more", "code"),
    [
        (SERVE, TWO, "param x: ‸integer", "missing"),
        (SERVE, TWO, "param ‸x", "missing"),
        (SERVE, TWO, "feedback { delay = ‸-1 }", "out-of-range"),
        (SERVE, TWO.replace("set most = 30", "redraw ‸most"), "", "bad-change"),
        (SERVE, TWO.replace("set most = 30", "‸redraw any"), "", "bad-change"),
        (SERVE, TWO.replace("set most = 30", 'notice = "{‸least}"'), "", "unknown-name"),
        (
            SERVE,
            TWO.replace("change { set most = 30", '‸change { notice = "{1 / (most - 10)}"'),
            "",
            "no-value",
        ),
        (SERVE, "window ‸a { serve = rest }", "", "bad-length"),
        (SERVE, "serve = ‸9; window a { serve = 2..4 }", "", "bad-length"),
        (SERVE, "‸repeat { window a { serve = 2 } }", "", "missing"),
        (SERVE, "window a { serve = 2 }; ‸repeat { times = 2 }", "", "missing"),
        (SERVE, "‸repeat { times = 99; repeat { times = 99; window a { serve = 2 } } }", "", "too-many"),
        (
            FACTORS,
            "window a; repeat { times = 2; change { reverse ‸wind }; window b { batches = 1 } }",
            "",
            "unknown-name",
        ),
        (FACTORS, "window a; change { ‸redraw any }; window b { batches = 1 }", "", "bad-change"),
        (
            FACTORS,
            "window a; change { set heat.typical = ‸5..500 }; window b { batches = 1 }",
            "",
            "out-of-range",
        ),
    ],
    ids=lambda value: value[value.find("‸") :][:24] if "‸" in value else "",
)
def test_an_error_gets_one_diagnostic_at_its_place(tmp_path, base, timeline, more, code):
    found = marked_diagnostic(tmp_path, scenario(base, timeline, more))
    assert found.code == code and found.hint
