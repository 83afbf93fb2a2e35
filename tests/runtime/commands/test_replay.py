import pytest

from driftlab import runtime
from tests.support.cli import driftlab
from tests.support.explore import play, pumps, sql
from tests.support.server import ModelServer


@pytest.fixture
def log(tmp_path):
    """A model's run. Its server is gone, and so is its spec."""
    with ModelServer(play) as server:
        runtime.run(pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=2)
    (tmp_path / "pumps.drift").unlink()
    return tmp_path / "log.db"


AT = "episode = 'pumps-0001' AND place = 'b3/act/1'"


def test_an_untouched_log_replays(log):
    assert driftlab("replay", log).stdout == "m: matches (2 tasks, 20 steps)\n"


def test_an_altered_observation_is_named_with_its_episode_place_and_difference(log):
    change = "json_set(data, '$.observation.probes[1].utilities.stop', 7.5)"
    sql(log, f"UPDATE events SET data = {change} WHERE type = 'observed' AND {AT}")
    assert driftlab("replay", log, status=1).stdout.startswith(
        "m: differs in episode pumps-0001, flip_50, at b3/act/1: "
        "observation.probes[1].utilities.stop differs:\n  logged: 7.5\n  now:    "
    )


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            f"UPDATE events SET data = json_remove(data, '$.action.arguments') WHERE type = 'acted' AND {AT}",
            "at b3/act/2: `observed` is due",
        ),
        (
            "UPDATE events SET data = json_set(data, '$.judgement.reprobes', 9) WHERE type = 'judged'",
            "judgement.reprobes differs",
        ),
        (
            f"DELETE FROM events WHERE type = 'observed' AND {AT}",
            "`observed` is due, but the log has `acted`",
        ),
        (
            f"UPDATE events SET data = replace(data, '\"act\"', '\"nap\"') WHERE type = 'observed' AND {AT}",
            "at b3/act/1",
        ),
        ("UPDATE texts SET body = replace(body, 'Probe results', 'Results')", "is altered"),
        ("UPDATE texts SET body = replace(body, '\"weight\":0.6', '\"weight\":0.5')", "is altered"),
    ],
    ids=["action", "judgement", "lost event", "unreadable event", "prompt", "episode"],
)
def test_any_other_alteration_is_found_too(log, statement, message):
    sql(log, statement)
    assert message in driftlab("replay", log, status=1).stdout
