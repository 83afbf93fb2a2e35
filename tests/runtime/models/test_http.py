"""Retries, limits, proxies and secrets."""

import gzip
import json
import threading
import time
from base64 import b64encode
from email.utils import formatdate
from types import SimpleNamespace

import anyio
import pytest

from driftlab.compiler.errors import InputError
from driftlab.eventlog.messages import Request
from driftlab.runtime.errors import Paused, ServiceError
from driftlab.runtime.models import http, rate_limit
from tests.support.calls import HELLO, Recorder, ask, client_of
from tests.support.server import Answer, Call, Fault, ModelServer, Raw, in_turn

KEY = "sk-test/0123456789abcdef"


@pytest.fixture
def keyed(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    return {"api_key_env": "TEST_KEY"}


def test_retries_are_bounded_and_every_attempt_is_reported():
    watcher = Recorder()
    with ModelServer(in_turn(Fault.DROPPED)) as server, pytest.raises(ServiceError, match="attempt 4 of 4"):
        ask(server, retries=3, watcher=watcher)
    assert (len(server.requests), len(watcher.failures), len(watcher.waits)) == (4, 4, 3)
    assert watcher.waits[0][0] < watcher.waits[2][0]


def test_a_server_that_has_stopped_is_named_in_plain_words():
    with ModelServer(in_turn("ok")) as server:
        pass
    with pytest.raises(ServiceError, match=r"connection failed.*127\.0\.0\.1") as raised:
        ask(server, retries=0)
    assert "SSLContext" not in str(raised.value)


def test_a_silent_server_times_out():
    server = ModelServer(in_turn("late"), latency=60)
    with server, pytest.raises(ServiceError, match="timeout_seconds"):
        ask(server, timeout_seconds=0.05, retries=0)


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_retry_after_is_shown_and_the_wait_gives_way_to_a_stop(form):
    headers = {
        "seconds": {"retry-after": "300"},
        "milliseconds": {"retry-after-ms": "300000", "retry-after": "1"},
        "date": {"retry-after": formatdate(time.time() + 300, usegmt=True)},
    }[form]
    watcher = Recorder(impatient=True)
    with (
        ModelServer(in_turn(Raw(429, "Slow down", headers))) as server,
        pytest.raises(Paused, match="stopped"),
    ):
        ask(server, watcher=watcher)
    assert watcher.waits == [(pytest.approx(300, abs=60), "HTTP 429: Slow down")]


def test_throttling_holds_back_every_model_at_the_endpoint():
    async def call_both(server):
        async with client_of(server, model="agent") as agent, client_of(server, model="judge") as judge:
            for client in (agent, judge):
                with pytest.raises(Paused, match="stopped"):
                    await client.complete(Request((HELLO,)), Recorder(impatient=True))

    with ModelServer(in_turn(Raw(429, "", {"retry-after": "300"}), "ok")) as server:
        anyio.run(call_both, server)
    assert [seen.model for seen in server.requests] == ["agent"]


def test_concurrency_is_reached_and_not_passed():
    together, room = threading.Barrier(3, timeout=30), threading.Semaphore(3)

    def script(seen):
        assert room.acquire(blocking=False)
        together.wait()
        room.release()
        return "ok"

    async def call_many(server):
        async with client_of(server, concurrency=3) as client, anyio.create_task_group() as group:
            for _ in range(12):
                group.start_soon(client.complete, Request((HELLO,)), Recorder())

    with ModelServer(script) as server:
        anyio.run(call_many, server)
    assert len(server.answered) == 12


def test_requests_per_minute_spaces_the_starts(monkeypatch):
    clock, starts = [100.0], []

    async def pass_time(seconds, watcher):
        clock[0] += seconds

    async def start_three():
        paced = rate_limit.Limiter("paced", concurrency=8, requests_per_minute=30)
        for _ in range(3):
            async with paced.slot(Recorder()):
                starts.append(clock[0])

    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(rate_limit, "wait", pass_time)
    anyio.run(start_three)
    assert starts == [100, 102, 104]


def test_a_reply_over_the_limit_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 10_000)
    with (
        ModelServer(in_turn("x" * 20_000, "ok")) as server,
        pytest.raises(ServiceError, match="10,000 bytes"),
    ):
        ask(server)


def test_a_key_never_follows_a_redirect(keyed):
    with ModelServer(in_turn("ok")) as elsewhere:
        moved = Raw(307, "", {"location": f"{elsewhere.url}/chat/completions"})
        with ModelServer(in_turn(moved)) as server, pytest.raises(Paused, match="redirects to"):
            ask(server, **keyed)
    assert elsewhere.requests == []


def test_the_makers_key_is_not_sent_to_a_custom_address(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with ModelServer(in_turn("ok")) as server:
        ask(server, **wire)
    assert KEY not in str(server.requests[0].headers)


def test_a_key_echoed_in_a_reply_is_masked(wire, keyed):
    with ModelServer(in_turn(Answer(KEY, [Call("look", {"at": KEY})], reasoning=KEY))) as server:
        reply = ask(server, **wire, **keyed)
    assert KEY in str(server.requests[0].headers)
    assert reply.message.text == "[redacted]"
    assert "0123456789" not in repr(reply)


@pytest.mark.parametrize("status", [200, 400, 401, 500])
@pytest.mark.parametrize("echo", [KEY, KEY.replace("/", "\\/"), "." * 440 + KEY * 5])
def test_a_key_echoed_in_an_error_is_masked(keyed, status, echo):
    watcher = Recorder()
    with ModelServer(in_turn(Raw(status, f"\x1b[31m{echo}"))) as server:
        with pytest.raises((ServiceError, Paused)) as raised:
            ask(server, watcher=watcher, retries=1, **keyed)
        shown = f"{raised.getrepr(chain=True, style='native')} {watcher.failures} {watcher.waits}"
    assert "sk-test" not in shown
    assert str(raised.value).isprintable()


@pytest.mark.parametrize("key", ["x", "EMPTY", "1234", "not-needed"])
def test_a_placeholder_key_leaves_replies_alone(monkeypatch, key):
    monkeypatch.setenv("TEST_KEY", key)
    with ModelServer(in_turn(f"The box is {key}")) as server:
        assert ask(server, api_key_env="TEST_KEY").message.text == f"The box is {key}"


def test_a_proxy_serves_other_hosts_but_never_loopback(monkeypatch):
    with ModelServer(in_turn("by proxy")) as proxy, ModelServer(in_turn("directly")) as server:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "nothing.invalid")
        assert ask(server).message.text == "directly"
        assert ask(server, base_url="http://models.invalid/v1").message.text == "by proxy"


def test_an_address_is_called_as_it_was_written():
    with ModelServer(in_turn("ok")) as server:
        ask(server, base_url=f"{server.url}/arn%3Aa%2Fb", api_version="2024-10-21")
    assert server.requests[0].path == "/v1/arn%3Aa%2Fb/chat/completions?api-version=2024-10-21"


def test_a_proxy_is_given_its_password(monkeypatch):
    with ModelServer(in_turn("ok")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1").replace("//", "//ann:a%40b@"))
        monkeypatch.setenv("no_proxy", "nothing.invalid")
        ask(proxy, base_url="http://models.invalid/v1")
    assert proxy.requests[0].headers["proxy-authorization"] == f"Basic {b64encode(b'ann:a@b').decode()}"


def test_a_reply_that_is_compressed_unasked_is_read():
    completion = {"choices": [{"finish_reason": "stop", "message": {"content": "ok"}}]}
    packed = Raw(200, gzip.compress(json.dumps(completion).encode()), {"content-encoding": "gzip"})
    with ModelServer(in_turn(packed)) as server:
        assert ask(server).message.text == "ok"


@pytest.mark.parametrize("user", ["", "ann:hunter2-secret@"])
def test_a_proxy_that_refuses_a_tunnel_pauses_the_run_at_no_cost(monkeypatch, user):
    watcher = Recorder()
    with ModelServer(in_turn("ok")) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url.removesuffix("/v1").replace("//", f"//{user}"))
        monkeypatch.setenv("no_proxy", "nothing.invalid")
        with pytest.raises(Paused, match="the proxy answered HTTP 407") as raised:
            ask(proxy, watcher=watcher, base_url="https://models.invalid/v1")
    assert (len(watcher.failures), watcher.unknown_costs) == (1, 0)
    assert "hunter2" not in f"{raised.value} {watcher.failures}"


def test_an_unset_variable_is_bad_input():
    with ModelServer(in_turn("ok")) as server, pytest.raises(InputError, match=r"NO_SUCH_KEY .* is not set"):
        client_of(server, api_key_env="NO_SUCH_KEY")
