"""Reasoning is stored once, and every request that quotes it is still rebuilt exactly."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from driftlab import runtime
from driftlab.eventlog import Log, LogError, events, merge, score
from driftlab.eventlog.encoding import digest, encode
from driftlab.eventlog.messages import Message, Native, Request
from driftlab.eventlog.store import variants
from driftlab.eventlog.store.batch import Batch
from driftlab.eventlog.store.request_delta import address
from driftlab.eventlog.store.writer import Writer
from driftlab.runtime.commands.sent_request import sent_request
from driftlab.runtime.models import passthrough
from driftlab.runtime.models.passthrough import RawReply
from tests.support import explore
from tests.support.explore import pumps, sql
from tests.support.server import APIS, Answer, Call, ModelServer, Raw
from tests.support.wires import WIRES, Usage

BRANCHES = ["flip_50", "static_iid"]


def play(seen):
    """It fails its first try at a side question. The second has other tools, and so rewrites each reply."""
    is_first_try = "side question" in seen.text and "report_factors" not in seen.tools
    return Call("request_next_batch") if is_first_try else explore.play(seen)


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
        return [sent_request(reader, call).body for call in calls]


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


def stored_with(tmp_path, reply, quoted):
    """Checks that a request which quotes a reply is read back exactly. Returns the bytes of all texts."""
    path, request = tmp_path / "log.db", Request((quoted,))
    path.unlink(missing_ok=True)
    batch = Batch()
    batch.add_text(encode(reply))
    batch.add_request(address(request), None)
    with Writer(path, create=True) as writer:
        writer.commit([batch])
        assert writer.request(address(request).hash) == request
    sizes = "SELECT length(body) FROM texts UNION ALL SELECT length(pieces) FROM variants"
    return sum(size for (size,) in sql(path, sizes))


def sent_back(response):
    if "choices" in response:
        return response["choices"][0]["message"]
    if "output" in response:
        return response["output"][0]
    return {"role": "assistant", "content": response["content"]}


@pytest.mark.parametrize("route", ["/chat/completions", "/responses", "/messages"])
def test_what_an_agents_own_client_sends_back_is_borrowed_from_the_response(tmp_path, route):
    api, items = passthrough.ROUTES[route]
    reasoning = 'Déjà vu: "quoted",\nand on a new line. ' * 500
    response = WIRES[api].whole(Answer("Done.", reasoning=reasoning, usage=Usage(1, 1)), "m")
    reply = passthrough.with_response(
        Message("assistant", "Done."), route, RawReply(200, json.dumps(response))
    )
    item = sent_back(response)
    _, quoted = passthrough.as_request(route, {items: [item]}).messages
    assert stored_with(tmp_path, reply, quoted) < len(encode(reply)) + 1000


def test_reasoning_in_many_short_blocks_is_borrowed_too(tmp_path):
    blocks = [{"text": str(number) * size} for number, size in enumerate([3000, *[200] * 50])]
    reply = Message("assistant", native=Native("openai-chat", "m", {"reasoning_details": blocks}))
    assert stored_with(tmp_path, reply, replace(reply, rewritten=True)) < len(encode(reply)) + 1000


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (["a" * 1023], "a" * 1023),
        (["a" * 600, "b" * 600], ["a" * 600, "b" * 600]),
        (json.dumps({"reasoning": "é" * 600}), "é" * 600),
    ],
    ids=["string", "container", "in a response"],
)
def test_each_kind_of_value_that_logs_refer_to_is_still_found(field, value):
    pieces = encode(["[", ["source", digest(encode(value))], "]"])
    assert variants.restore(pieces, lambda _: encode({"role": "assistant", "native": field})) == encode(
        [value]
    )


long_texts = st.builds(
    str.__mul__, st.text('{}[]"\\:,é\n0a', min_size=1, max_size=4), st.sampled_from([1, 1100])
)
values = st.recursive(
    long_texts,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(long_texts, inner, max_size=2).flatmap(
            lambda d: st.sampled_from([d, json.dumps(d)])
        )
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(long_texts, values, values)
def test_any_message_is_read_back_exactly(tmp_path, text, shared, own):
    reply = Message("assistant", text, native=Native("api", "m", shared))
    stored_with(tmp_path, reply, Message("assistant", text, native=Native("api", "m", [own, shared, text])))


@pytest.fixture
def paused(tmp_path):
    """A log that ends just before the first request that marks earlier replies as rewritten."""

    def script(seen):
        return Raw(401, "") if "report_factors" in seen.text else in_a_field(seen)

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
        "UPDATE variants SET pieces = replace(pieces, 'true', 'false')",
        "UPDATE variants SET pieces = '[oops'",
        "UPDATE variants SET pieces = json_set(pieces, '$[1][1]', 'other')",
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
