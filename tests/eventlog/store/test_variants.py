"""Reasoning is stored once, and every request that quotes it is still rebuilt exactly."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from driftlab import runtime
from driftlab.eventlog import Log, LogError, events, merge, score
from driftlab.runtime.commands.sent_request import sent_request
from tests.support.explore import play, pumps, sql
from tests.support.server import APIS, Answer, Call, ModelServer, Raw

BRANCHES = ["flip_50", "static_iid"]


def thought(seen):
    return hashlib.shake_128(seen.text.encode()).hexdigest(1000)


def in_a_field(seen):
    return Answer(calls=[play(seen)], reasoning=thought(seen))


def in_tags(seen):
    return Answer(f"<think>{thought(seen)}</think>", [play(seen)])


def beside_a_second_call(seen):
    """Later requests show only the call that was carried out."""
    return Answer(calls=[play(seen), Call("calculate", {"expression": "1"})], reasoning=thought(seen))


def beside_a_call_in_text(seen):
    call = play(seen)
    return Answer(json.dumps({"name": call.name, "arguments": call.arguments}), reasoning=thought(seen))


def most_copies(log, server):
    stored = log.read_bytes()  # a piece of the middle, short enough that few are cut by a page's end
    return max(stored.count(thought(seen)[1200:1232].encode()) for seen in server.answered)


def bodies(log, run="m"):
    with Log(log) as reader:
        calls = list(reader.events(run, events.Called))
        return [sent_request(reader, run, call.data.request).body for call in calls]


def in_any_order(sent):
    return sorted(json.dumps(body, sort_keys=True) for body in sent)


@pytest.mark.parametrize(
    ("api", "script"),
    [(api, in_a_field) for api in APIS]
    + [("openai-chat", in_tags), ("anthropic", beside_a_second_call), ("openai-chat", beside_a_call_in_text)],
)
def test_reasoning_is_stored_once_and_requests_are_rebuilt_as_they_were_sent(tmp_path, api, script):
    log = tmp_path / "log.db"
    with ModelServer(script) as server:
        model = server.profile(tmp_path, api=api)
        runtime.run(pumps(tmp_path), log, model=model, episodes=1, branch=BRANCHES)
    assert sql(log, "SELECT 1 FROM variants")
    assert most_copies(log, server) == 1
    assert in_any_order(bodies(log)) == in_any_order(seen.body for seen in server.requests)
    assert runtime.replay(log)[0].difference is None


@pytest.fixture
def paused(tmp_path):
    """A log that ends just before the first request that marks earlier replies as rewritten."""

    def script(seen):
        return Raw(401, "") if "report_factors" in seen.tools else in_a_field(seen)

    with ModelServer(script) as server:
        runtime.run(pumps(tmp_path), tmp_path / "log.db", model=server.profile(tmp_path), episodes=1)
        server.script = in_a_field
        yield tmp_path / "log.db", server


def test_a_later_writer_and_a_merge_store_no_second_copy(paused, tmp_path):
    log, server = paused
    assert runtime.resume(log)[0].status == "finished"
    merge([log], tmp_path / "all.db")
    assert most_copies(log, server) == most_copies(tmp_path / "all.db", server) == 1
    assert bodies(tmp_path / "all.db") == [seen.body for seen in server.answered]
    replies = (
        "SELECT count(*) FROM events JOIN texts ON hash = json_extract(data, '$.reply') WHERE type = 'called'"
    )
    assert sql(tmp_path / "all.db", replies) == [(len(server.answered),)]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE variants SET body = replace(body, 'true', 'false')",
        "UPDATE variants SET borrowed = '[oops'",
        "UPDATE variants SET borrowed = replace(borrowed, 'native', 'other')",
        "DELETE FROM variants",
    ],
)
def test_a_damaged_variant_is_noticed(paused, damage):
    log, _ = paused
    runtime.resume(log)
    sql(log, damage)
    assert "the text with hash" in runtime.replay(log)[0].difference.message
    with pytest.raises(LogError, match="the text with hash"):
        bodies(log)


def test_only_a_writer_migrates_a_log_of_format_1_and_it_changes_no_row(tmp_path):
    log = Path(shutil.copy(Path(__file__).parents[2] / "fixtures/1.0/explore/log.db", tmp_path))
    stored, scores = log.read_bytes(), score(log)
    with Log(log) as reader, pytest.raises(LogError, match="is missing"):
        reader.text("0" * 32)
    assert (log.read_bytes(), sql(log, "PRAGMA user_version")) == (stored, [(1,)])

    rows = {table: set(sql(log, f"SELECT * FROM {table}")) for table in ("events", "texts", "requests")}
    runtime.run(pumps(tmp_path), log, agent="oracle", episodes=1)
    assert sql(log, "PRAGMA user_version") == [(2,)]
    assert all(before <= set(sql(log, f"SELECT * FROM {table}")) for table, before in rows.items())
    assert score(log)[:-1] == scores
