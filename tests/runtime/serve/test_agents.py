import pytest

from driftlab import runtime


def values(score):
    return [score.metrics[name].value for name in ("hidden", "fully_specified")]


@pytest.mark.parametrize("sketch", ["card_desk", "shop_support"])
def test_the_oracle_is_always_right_and_the_documents_only_on_fully_specified_tasks(tmp_path, sketch):
    oracle, docs, random = runtime.run(sketch, tmp_path / "log.db", agent=["oracle", "docs", "random"])
    assert (values(oracle), oracle.metrics["stale"].value, oracle.faults) == ([1, 1], 0, {})
    assert values(docs) == [0, 1]
    assert 0 < random.metrics["overall"].value < 0.5
    assert list(random.faults) == ["wrong"]


def test_the_agents_pitch_too(tmp_path):
    oracle, docs = runtime.run("bike_pitch", tmp_path / "log.db", agent=["oracle", "docs"])
    assert values(oracle) == [1, None]
    # The whole sheet touches one dislike in three windows, and a red line in the fourth.
    assert values(docs) == [pytest.approx((3 * 0.5 + 0.3) / 4), None]
    assert any("literal judge" in note for note in oracle.notes)
