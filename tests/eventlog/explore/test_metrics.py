"""Each metric of explore, on a case small enough to work out by hand."""

import sqlite3
from contextlib import closing

import pytest

from driftlab import eventlog, runtime
from driftlab.eventlog.explore.metrics import ExploreScorer
from driftlab.eventlog.explore.records import Assessment, BatchResult, CaseResult, ExploreJudgement
from tests.support.logs import scored

UTILITIES = (1.0, 0.5, 0.0, -1.0)  # scaled to 0..1: 1, 0.75, 0.5, 0, whose mean is 0.5625


def case(chosen, old_best=None):
    return CaseResult("c", UTILITIES, best=0, chosen=chosen, old_best=old_best)


def judgement(*batches, assessments=(), unique=0, reprobes=0):
    return ExploreJudgement(
        faults={},
        actions=("a", "b", "c", "d"),
        batches=batches or (BatchResult(0, 0, (case(0),)),),
        assessments=assessments,
        unique_probes=unique,
        reprobes=reprobes,
    )


def values(group):
    return {name: estimate.value for name, estimate in group.metrics.items()}


def test_accuracies_regret_and_flips(tmp_path):
    before = BatchResult(0, 5, (case(0), case(None)))
    after = BatchResult(
        1, 2, (case(0, old_best=1), case(1, old_best=1), case(2, old_best=1), case(0, old_best=0))
    )
    score = scored(tmp_path, "explore", [judgement(before, after, unique=6, reprobes=1)])
    assert values(score) == pytest.approx(
        {
            "exact_accuracy": 3 / 6,
            "calibrated_accuracy": ((1 + 0.5 + 1 + 0.75 + 0.5 + 1) / 6 - 0.5625) / (1 - 0.5625),
            "regret": (0 + 1 + 0 + 0.5 + 1 + 0) / 6,
            "accuracy_before_change": 1 / 2,
            "accuracy_after_change": 2 / 4,
            "flip_accuracy": 1 / 3,
            "non_flip_accuracy": 1,
            "old_rule_rate": 1 / 3,
            "probes": 7,
            "unique_probes": 6,
            "reprobes": 1,
            "factor_recognition": None,
            "change_recognition": None,
            "valid_assessments": None,
        }
    )
    assert values(score.by["batches"]["2"])["regret"] == pytest.approx(1.5 / 4)
    assert {offset: values(g)["probes"] for offset, g in score.by["since_change"].items()} == {
        "-1": 5,
        "0": 2,
    }


def test_episodes_weigh_the_same_however_many_cases_they_have(tmp_path):
    long, short = BatchResult(0, 0, (case(0),) * 9), BatchResult(0, 0, (case(3),))
    assert values(scored(tmp_path, "explore", [judgement(long), judgement(short)]))["exact_accuracy"] == 0.5


OLD = {"x": "rising", "y": "rising", "z": "falling"}
NEW = {"w": "rising", "y": "falling", "z": "falling"}  # w replaces x, and y is reversed


def recognition(folder, *answers):
    episodes = [judgement(assessments=(Assessment(old, OLD), Assessment(new, NEW))) for old, new in answers]
    found = values(scored(folder, "explore", episodes))
    return found["factor_recognition"], found["change_recognition"]


def test_factor_recognition_is_micro_f1_averaged_over_the_assessments(tmp_path):
    one, padded = {"x": "falling"}, OLD | {"v": "rising", "w": "rising"}
    before = 2 * (1 + 3) / ((1 + 3) + (5 + 3))
    after = 2 * 3 / (3 + 3)  # the invalid one is left out
    assert recognition(tmp_path, (one, NEW), (padded, None))[0] == pytest.approx((before + after) / 2)


@pytest.mark.parametrize(
    ("old", "new", "f1"),
    [
        (OLD, NEW, 1),
        (OLD, OLD, 0),
        (OLD, NEW | {"y": "rising"}, 2 * 2 / (2 + 3)),  # it missed the reversal
        (OLD, NEW | {"w": "falling"}, 2 * 2 / (3 + 3)),  # an atom has a direction
        (None, NEW, None),
    ],
)
def test_change_recognition_is_the_f1_of_implied_changes(tmp_path, old, new, f1):
    assert recognition(tmp_path, (old, new))[1] == pytest.approx(f1)


def test_without_a_valid_assessment_breakdowns_list_recognition_as_unknown(tmp_path):
    invalid = judgement(assessments=(Assessment(None, OLD), Assessment(None, NEW)))
    score = scored(tmp_path, "explore", [invalid])
    for group in (*score.by["branches"].values(), *score.by["scenarios"].values()):
        found = values(group)
        assert (found["factor_recognition"], found["change_recognition"]) == (None, None)
        assert found["valid_assessments"] == 0


def test_a_case_whose_actions_are_all_equal_tells_nothing(tmp_path):
    tied = CaseResult("c", (0.0, 0.0), best=0, chosen=1)
    right = CaseResult("c", (1.0, -1.0), best=0, chosen=0)
    score = scored(tmp_path, "explore", [judgement(BatchResult(0, 0, (tied, right)))])
    assert values(score)["calibrated_accuracy"] == 1


def test_the_share_of_valid_assessments_is_reported(tmp_path):
    answers = [(OLD, NEW), (OLD, None)]
    episodes = [judgement(assessments=(Assessment(old, OLD), Assessment(new, NEW))) for old, new in answers]
    found = values(scored(tmp_path, "explore", episodes))
    assert (found["valid_assessments"], found["factor_recognition"], found["change_recognition"]) == (
        0.75,
        1,
        1,
    )


def test_leaving_every_case_out_scores_as_acting_at_random(tmp_path):
    left_out = CaseResult("c", (0.7, -0.05, -0.32, -0.33), best=0)
    score = scored(tmp_path, "explore", [judgement(BatchResult(0, 0, (left_out,)))])
    assert (values(score)["calibrated_accuracy"], values(score)["exact_accuracy"]) == pytest.approx((0, 0))


def test_the_floors_are_those_of_acting_at_random_and_naming_all_eight_fields(tmp_path):
    (score,) = runtime.run("emergency_triage", tmp_path / "log.db", agent="oracle", episodes=1)
    floors = {name: score.floors[name] for name in ExploreScorer.headline if name in score.floors}
    assert floors == pytest.approx(
        {
            "calibrated_accuracy": 0,
            "exact_accuracy": 1 / 4,
            "factor_recognition": 6 / 11,
            "change_recognition": 0,
        }
    )


def test_a_damaged_briefing_costs_only_the_floors_that_need_its_fields(tmp_path):
    (sound,) = runtime.run("emergency_triage", log := tmp_path / "log.db", agent="oracle", episodes=1)
    with closing(sqlite3.connect(log)) as connection, connection:
        connection.execute("UPDATE events SET data = '{' WHERE type = 'briefed'")
    (damaged,) = eventlog.score(log)
    assert damaged.metrics == sound.metrics
    assert sound.floors.keys() - damaged.floors.keys() == {"factor_recognition", "change_recognition"}
