"""The scientist, played through the real runner."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab import runtime
from driftlab.compiler.explore.mechanism import utilities_at
from driftlab.eventlog import Log, events
from driftlab.runtime.explore.scientist.observations import invert
from tests.support.specs import write_spec


def play(folder, body="", episodes=4, **options):
    """A run on `card_fraud`, with some of it declared again."""
    path = write_spec(folder, f'use "card_fraud.drift"\nscenario mine: card_fraud {{\n{body}\n}}')
    options = {"agent": "scientist", "name": "first", **options}
    (result,) = runtime.run(f"{path}:mine", folder / "runs.db", episodes=episodes, **options)
    return result


def judgements(folder, run="first"):
    with Log(folder / "runs.db") as log:
        return [event.data.judgement for event in log.events(run, events.Judged)]


def accuracy(batches):
    return np.mean([case.chosen == case.best for batch in batches for case in batch.cases])


def refusals(folder):
    return [judgement.faults.get("invalid", 0) for judgement in judgements(folder)]


@settings(derandomize=True, deadline=None)
@given(st.floats(-1, 1), st.integers(2, 8), st.data())
def test_utilities_are_turned_back_into_the_score(score, actions, data):
    shown = dict(enumerate(np.round(utilities_at(np.array([score]), actions)[0], 2)))
    chosen = data.draw(st.integers(0, actions - 1))

    low, high, *_ = invert(shown, actions)
    assert low - 0.003 <= score <= high + 0.003
    assert high - low < 0.06
    spans = np.reshape(invert({chosen: shown[chosen]}, actions), (2, 2))
    assert any(low - 0.003 <= score <= high + 0.003 for low, high in spans)


def test_it_learns_all_four_families_and_names_what_changed(tmp_path):
    metrics = play(tmp_path, episodes=8).metrics

    assert metrics["calibrated_accuracy"].value > 0.94
    assert metrics["factor_recognition"].value > 0.9
    assert metrics["change_recognition"].value > 0.85
    assert refusals(tmp_path) == [0] * 8


def test_with_the_ranges_hidden_it_builds_probes_from_the_cases_that_it_has_seen(tmp_path):
    assert play(tmp_path, "show_ranges = false").metrics["calibrated_accuracy"].value > 0.8
    for judgement in judgements(tmp_path):
        assert [batch.probes for batch in judgement.batches] == [0] + [16] * 11


def test_it_keeps_to_constraints_that_it_is_shown(tmp_path):
    play(tmp_path, 'require distance < 400 or (distance > 900) "Nobody shops (much) in between."', episodes=1)
    assert refusals(tmp_path) == [0]


def test_a_hidden_constraint_costs_it_one_repair_and_no_round_of_probes(tmp_path):
    play(tmp_path, "show_ranges = false; require distance < 400 or distance > 900", episodes=1)

    (judgement,) = judgements(tmp_path)
    assert refusals(tmp_path) == [1]
    assert all(batch.probes for batch in judgement.batches[1:])


def test_it_makes_the_probes_that_are_required(tmp_path):
    play(tmp_path, "show_ranges = false", episodes=1, branch="flip_50_probe_required")
    assert min(batch.probes for batch in judgements(tmp_path)[0].batches) >= 4


def test_it_follows_many_changes_with_six_actions(tmp_path):
    steps = ["reverse any", "replace any", "restore w0"]
    windows = "".join(f"window w{n} {{ batches = 3 }}; change {{ {step} }}; " for n, step in enumerate(steps))
    play(tmp_path, f"action report; action sue; timeline {{ {windows} window last }}")

    assert accuracy(batch for each in judgements(tmp_path) for batch in each.batches[2::3]) > 0.9


def test_without_probes_it_learns_from_feedback(tmp_path):
    play(tmp_path, "timeline { probes = 0 }; branch flip_50_probe_required", episodes=2)
    assert accuracy(batch for each in judgements(tmp_path) for batch in each.batches[-4:]) > 0.8


def test_it_approximates_a_formula(tmp_path):
    body = "mechanism risk: formula { evidence = amount_ratio * dispute_rate - credit_used / 5 }"
    play(tmp_path, body + "; timeline { batches = 6 }", episodes=1)

    (judgement,) = judgements(tmp_path)
    assert accuracy(judgement.batches[-3:]) > 0.7
    assert judgement.assessments[0].named == judgement.assessments[0].truth


def test_a_fork_that_changes_nothing_plays_as_its_parent_did(tmp_path):
    play(tmp_path, "show_ranges = false")
    runtime.fork(tmp_path / "runs.db", "first", at="after", name="again")

    assert sorted(map(repr, judgements(tmp_path, "again"))) == sorted(map(repr, judgements(tmp_path)))


def test_it_takes_over_from_another_agent(tmp_path):
    play(tmp_path, "show_ranges = false", agent="random")
    runtime.fork(tmp_path / "runs.db", "first", at="b9", name="rescue", agent="scientist")

    assert accuracy(batch for each in judgements(tmp_path, "rescue") for batch in each.batches[8:]) > 0.85


def test_it_notices_a_change_from_few_noisy_probes(tmp_path):
    body = """
        set mechanism.type = conjunctive
        set timeline.probes = 4; set timeline.cases = 4
        feedback { noise = 15% }
    """
    play(tmp_path, body)
    assert accuracy(batch for each in judgements(tmp_path) for batch in each.batches[-3:]) > 0.8
