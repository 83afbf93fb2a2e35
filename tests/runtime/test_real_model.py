"""Optional: set DRIFTLAB_TEST_PROFILE to the profile of any live model. It makes up to about 12 calls."""

import os

import pytest

from driftlab import runtime
from tests.support.explore import pumps

PROFILE = os.environ.get("DRIFTLAB_TEST_PROFILE")


@pytest.mark.timeout(0)
@pytest.mark.skipif(not PROFILE, reason="DRIFTLAB_TEST_PROFILE is not set")
def test_a_real_model_plays_an_episode(tmp_path):
    spec = pumps(
        tmp_path, ("batches = 4", "batches = 2"), ("before { batches = 2 }", "before { batches = 1 }")
    )
    (score,) = runtime.run(spec, tmp_path / "log.db", model=PROFILE, episodes=1)
    assert (score.status, score.errors) == ("finished", [])
    assert score.usage.output_tokens > 0
    assert runtime.replay(tmp_path / "log.db")[0].difference is None
