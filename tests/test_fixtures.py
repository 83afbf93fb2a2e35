"""What a release stored must open, score, replay and resume in every later one.

Each folder of `tests/fixtures/` is from one release, and is never edited.
`tests/support/release_fixtures.py` writes the next one.
"""

import json
import shutil
from pathlib import Path

import pytest

from driftlab import runtime
from driftlab.eventlog import score
from tests.support.cli import driftlab
from tests.support.explore import results
from tests.support.players import SCRIPTS, small_run
from tests.support.release_fixtures import FORK_AT
from tests.support.server import ModelServer

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*/*/"))


def release_and_name(folder):
    return f"{folder.parent.name}-{folder.name}"


@pytest.fixture(params=FIXTURES, ids=release_and_name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


def assert_holds(now, then):
    """Every stored key keeps its value. Later releases may add keys, and may work out other intervals."""
    if isinstance(then, dict):
        for key in then.keys() - {"low", "high"}:
            assert_holds(now[key], then[key])
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then)


def test_the_log_scores_and_replays_as_it_did(stored):
    expected = json.loads((stored / "scores.json").read_text("utf-8"))
    assert_holds(
        {run.name: json.loads(json.dumps(run.as_dict())) for run in score(stored / "log.db")}, expected
    )
    assert [run.difference for run in runtime.replay(stored / "log.db")] == [None] * len(expected)
    assert "judgement" in driftlab("show", stored / "log.db", "--requests").stdout


@pytest.mark.parametrize(
    "stored", [folder for folder in FIXTURES if folder.name in SCRIPTS], indirect=True, ids=release_and_name
)
def test_its_unfinished_run_resumes_and_its_finished_one_forks(stored):
    log = stored / "log.db"
    with ModelServer(SCRIPTS[stored.name]) as server:
        _, options = small_run(stored.name, stored, server.profile(stored))
        roles = {role: options[role] for role in ("model", "judge", "responder") if role in options}
        (resumed,) = runtime.resume(log, "unfinished", **roles)
        forked = runtime.fork(log, "finished", at=FORK_AT[stored.name], name="again", **roles)
    (finished,) = score(log, "finished")
    assert results(resumed) == results(forked) == results(finished)
    assert resumed.usage.calls == finished.usage.calls


def test_the_dataset_plays(stored):
    (oracle,) = runtime.run(stored / "dataset", stored / "new.db", agent="oracle")
    assert next(each.value for each in oracle.metrics.values() if each.value is not None) == 1
