import random

import pytest

from driftlab import compiler, runtime
from driftlab.runtime.commands.audit_verdict import conclude
from driftlab.runtime.core.ladder import Rung
from driftlab.runtime.engine.scheduler import Monitor
from tests.support.cli import driftlab, driftlab_json
from tests.support.specs import ROOT, write_spec

FIXTURES = ROOT / "tests/fixtures/1.0"

DESK = """
scenario desk: serve {
  role = "Desk."; verdicts = [refuse]
  table parcel { field weight: decimal(1..100); field sent: flag = false }
  tool get_parcel: lookup(parcel)
  action send(p: parcel) { set p.sent = true }
  param limit: integer(LIMITS) { documented = 50 }
  rule heavy: send { when = p.weight > limit; then = refuse; says = "The limit is {limit} kg." }
  task post(p: parcel) { request = send(p); says = "Send {p}." }
  certificate { constant = 100% }
  timeline { window only { serve = 10; test = 6 } }
}
"""
TANK = """
scenario tank: explore {
  field a: decimal(0..9); field b: decimal(0..9); field c: decimal(0..9); field d: decimal(0..9)
  action wait; action drain
  mechanism m: additive { FACTORS }
  timeline { probes = 8; window only { batches = 3 } }
}
"""


def verdicts(split):
    return {rung.name: rung.verdict for rung in split.rungs}


def test_a_fixed_timeline_fails_on_a_single_episode_and_is_told_what_to_do():
    printed = " ".join(driftlab("audit", FIXTURES / "serve/dataset", status=1).stdout.split())
    assert "a shortcut scores: `another_episode`" in printed
    assert "Sample the policy of each window" in printed


def test_a_single_sampled_limit_passes_by_its_bound_and_shows_the_references(tmp_path):
    spec = write_spec(tmp_path, DESK.replace("LIMITS", "15..85").replace("serve = 10", "serve = 16"))
    (split,) = runtime.audit(spec).splits
    scores = {rung.name: rung.score.value for rung in split.rungs}
    assert (split.verdict, split.notes, scores["unearned"], scores["one_window_late"]) == ("pass", [], 0, 0)
    assert min(scores["nearest_neighbours"], scores["linear_fit"]) > 0.7
    assert [rung.bound for rung in split.rungs if rung.role == "reference"] == [None] * 3

    silent = runtime.audit(spec, episodes=2, set=["feedback.share=0%"]).splits[0]
    assert [rung.score.value for rung in silent.rungs if rung.role == "reference"] == [0, 0, 0]


def test_a_sampler_that_leaks_fails_whatever_its_certificate_says(tmp_path):
    dataset = compiler.compile(write_spec(tmp_path, DESK.replace("LIMITS", "15..85")), episodes=16)
    leaky = [without_the_other_timeline(episode) for episode in dataset.only_split()]
    split = compiler.Split("leaky", "serve", len(leaky), lambda: iter(leaky))
    (found,) = runtime.audit(compiler.Dataset("leaky", (split,), spec=dataset.spec), played=1).splits
    assert (found.verdict, verdicts(found)["count_by_kind"]) == ("fail", "fail")
    assert verdicts(found)["unearned"] == verdicts(found)["another_episode"] == "pass"


def without_the_other_timeline(episode):
    """The episode, with half of its serving tasks just inside the true limit and half just outside."""
    limit = episode.hidden.windows[0].state.values["limit"].value
    for placed in episode.stream():
        if placed.phase == "serve":
            (parcel,) = placed.task.rows
            parcel.cells["weight"] = f"{limit + (placed.position - 4.5) / 100:.3f}"
    return episode


def test_episodes_without_informedness_are_named(tmp_path):
    all_hidden = DESK.replace("LIMITS", "15..85").replace("test = 6", "test = 6; hidden = 100%")
    all_hidden = all_hidden.replace("constant = 100%", "constant = 100%; evidence = 0")
    printed = driftlab("audit", write_spec(tmp_path, all_hidden), "--episodes", 2, status=1)
    assert "no `informedness` for 2 episodes (desk-0000, desk-0001)" in " ".join(printed.stdout.split())
    assert "warning[all-hidden]" in printed.stderr


def test_a_suite_samples_more_episodes_only_of_scenarios_without_a_proof(tmp_path):
    proven = "".join(f"scenario {name}: desk {{}}\n" for name in "abcdefg")
    fixed = "scenario fixed: desk { param limit = 30 { documented = 50 } }\n"
    suite = "dataset suite { split test { scenarios = [a, b, c, d, e, f, g, fixed] } }"
    spec = write_spec(tmp_path, DESK.replace("LIMITS", "15..85") + proven + fixed + suite)
    (split,) = runtime.audit(f"{spec}:suite").splits
    (bound,) = (rung for rung in split.rungs if rung.name == "unearned")
    assert {name: found.n for name, found in bound.scenarios.items()} == dict.fromkeys("abcdefg", 2) | {
        "fixed": 5
    }
    assert bound.verdict == "fail"


def test_a_stream_with_nothing_hidden_fails(tmp_path):
    spec = write_spec(tmp_path, DESK.replace(": integer(LIMITS) { documented = 50 }", " = 50"))
    (split,) = runtime.audit(spec, episodes=1).splits
    (reason,) = split.reasons
    assert split.verdict == "fail"
    assert reason.startswith("nothing can learn: no learner gets a score in desk.")
    assert reason.endswith("Give the scenario tests of both classes.")


def test_explore_passes_with_sampled_rules_and_fails_with_stated_ones(tmp_path):
    sampled = "active = 2; factor a: any; factor b: any; factor c: any; factor d: any"
    spec = write_spec(tmp_path, TANK.replace("FACTORS", sampled))
    found = driftlab_json("audit", spec)
    assert (found["verdict"], found["splits"][0]["reasons"]) == ("pass", [])
    scores = {rung["name"]: rung["score"]["value"] for rung in found["splits"][0]["rungs"]}
    assert scores["linear_fit"] > scores["nearest_neighbours"] > 0.2 > abs(scores["one_window_late"])
    assert not runtime.run(spec, tmp_path / "sampled.db", agent="random", episodes=1)[0].notes
    assert runtime.audit(spec, episodes=2).verdict == "undecided"

    stated = "factor a: rising { weight = 0.6 }; factor b: falling { weight = 0.4 }"
    (split,) = runtime.audit(write_spec(tmp_path, TANK.replace("FACTORS", stated)), episodes=2).splits
    assert (split.verdict, verdicts(split)["another_episode"]) == ("fail", "fail")
    (note,) = runtime.run(spec, tmp_path / "stated.db", agent="random", episodes=1)[0].notes
    assert "may score without learning" in note


def test_workers_change_no_score_and_each_stage_shows_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("driftlab.runtime.commands.audit._PATIENCE_SECONDS", 0)
    counts = {}

    class Counting(Monitor):
        def count(self, stage, done, total):
            counts.setdefault(stage, []).append((done, total))

    spec = write_spec(tmp_path, DESK.replace("LIMITS", "15..85"))
    assert runtime.audit(spec, episodes=2, workers=2, monitor=Counting()) == runtime.audit(spec, episodes=2)
    assert {"preparing episodes", "playing scientist", "scoring shortcuts"} <= counts.keys()
    assert all(each == [(0, 2), (1, 2), (2, 2)] for each in counts.values())


def test_a_few_questions_are_too_few_to_tell():
    assert "too few episodes to tell" in driftlab("audit", FIXTURES / "clarify/dataset", status=1).stdout


def concluded(shortcut, learner=0.9):
    """`shortcut` has each scenario's scores."""
    scenario_of = {f"{name}-{n}": name for name, scores in shortcut.items() for n in range(len(scores))}
    scores = dict(zip(scenario_of, (score for each in shortcut.values() for score in each), strict=True))
    rungs = [
        Rung("scientist", "learner", "informedness", 0.2, dict.fromkeys(scenario_of, learner), "learns"),
        Rung("guess", "shortcut", "informedness", 0.2, scores, "guesses"),
    ]
    return conclude("test", "serve", rungs, {id: (name,) for id, name in scenario_of.items()}, scenario_of)


@pytest.mark.parametrize(
    ("shortcut", "learner", "verdict"),
    [
        ({"a": [0.0, 0.1, -0.1, 0.05, 0.0] * 2}, 0.9, "pass"),
        ({"a": [0.0, 0.1, -0.1, 0.05, 0.0] * 2}, 0.0, "fail"),
        ({"a": [0.3] * 5, "b": [-0.2] * 50}, 0.9, "undecided"),
        ({"a": [0.9, 0.8]}, 0.9, "undecided"),
        ({"a": [0.9, -0.4, 0.7, 0.0, 0.3]}, 0.9, "undecided"),
        ({"a": [0.8, 0.9, 0.7, 0.8, 0.9] * 2} | {name: [-0.1] * 5 for name in "bcdefgh"}, 0.9, "fail"),
    ],
)
def test_the_verdict(shortcut, learner, verdict):
    assert concluded(shortcut, learner).verdict == verdict


def test_a_shortcut_on_the_bound_seldom_raises_an_alarm():
    rng = random.Random(0)
    trials = ({name: [rng.gauss(0.2, 0.25) for _ in range(5)] for name in "abcdef"} for _ in range(200))
    assert sum(concluded(trial).verdict == "fail" for trial in trials) <= 10
