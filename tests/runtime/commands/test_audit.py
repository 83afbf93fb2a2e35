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


def test_a_fixed_timeline_fails_on_a_single_episode():
    printed = driftlab("audit", FIXTURES / "serve/dataset", status=1).stdout
    assert "a shortcut scores: `another_episode`" in printed


def test_a_sampler_that_leaks_fails(tmp_path):
    """The policy is sampled, so only the requests can give it away."""
    dataset = compiler.compile(write_spec(tmp_path, DESK.replace("LIMITS", "15..85")), episodes=8)
    leaky = [without_decoy(episode) for episode in dataset.only_split()]
    split = compiler.Split("leaky", "serve", len(leaky), lambda: iter(leaky))
    (found,) = runtime.audit(compiler.Dataset("leaky", (split,), spec=dataset.spec), played=1).splits
    assert (found.verdict, verdicts(found)["pile_up"]) == ("fail", "fail")
    assert verdicts(found)["another_episode"] != "fail"


def without_decoy(episode):
    """The episode, with its serving tasks moved to just below and just above the true limit."""
    limit = episode.hidden.windows[0].state.values["limit"].value
    for placed in episode.stream():
        if placed.phase == "serve":
            (parcel,) = placed.task.rows
            parcel.cells["weight"] = f"{limit + (placed.position - 4.5) / 100:.3f}"
    return episode


def test_a_stream_with_nothing_hidden_fails(tmp_path):
    spec = write_spec(tmp_path, DESK.replace(": integer(LIMITS) { documented = 50 }", " = 50"))
    (split,) = runtime.audit(spec, episodes=1).splits
    assert (split.verdict, split.reasons) == ("fail", ["nothing can learn: no learner gets a score in desk."])


def test_explore_passes_with_sampled_rules_and_fails_with_stated_ones(tmp_path):
    sampled = "active = 2; factor a: any; factor b: any; factor c: any; factor d: any"
    spec = write_spec(tmp_path, TANK.replace("FACTORS", sampled))
    found = driftlab_json("audit", spec)
    assert (found["verdict"], found["splits"][0]["reasons"]) == ("pass", [])
    assert runtime.audit(spec, episodes=2).verdict == "undecided"

    stated = "factor a: rising { weight = 0.6 }; factor b: falling { weight = 0.4 }"
    (split,) = runtime.audit(write_spec(tmp_path, TANK.replace("FACTORS", stated)), episodes=2).splits
    assert (split.verdict, verdicts(split)["another_episode"]) == ("fail", "fail")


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
