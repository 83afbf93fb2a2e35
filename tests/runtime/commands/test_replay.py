import shutil
from pathlib import Path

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


@pytest.mark.parametrize(
    ("statement", "status", "message"),
    [
        ("UPDATE requests SET parts = '[]'", 1, "is altered"),
        ("UPDATE requests SET parts = '[' WHERE parent IS NULL", 1, "unreadable"),
        ("UPDATE requests SET parent = hash WHERE parent IS NOT NULL", 1, "is altered"),
        *(
            (
                f"DELETE FROM texts WHERE hash IN (SELECT json_extract(data, '$.{key}') FROM events)",
                1,
                "missing",
            )
            for key in ("spec", "prompts", "reply")
        ),
        (f"DELETE FROM events WHERE type = 'called' AND {AT}", 2, "`events` has lost 1 row"),
        *(
            (f"DELETE FROM events WHERE type = '{kind}'", 2, "`events` has lost")
            for kind in ("judged", "planned", "started")
        ),
        ("DELETE FROM events", 2, "holds no run"),
    ],
)
def test_so_is_damage_to_anything_else_that_the_run_stored(log, statement, status, message):
    sql(log, statement)
    assert message in driftlab("replay", log, status=status).output


@pytest.mark.parametrize("start", ['{"parent"', '"'], ids=["list of files", "chunk"])
def test_so_is_damage_to_what_a_program_left(tmp_path, start):
    log = shutil.copy(Path(__file__).parents[2] / "fixtures/1.1/program/log.db", tmp_path)
    sql(log, "UPDATE texts SET body = body || ' ' WHERE instr(body, ?) = 1", start)
    assert "is altered" in driftlab("replay", log, status=1).stdout
