"""Errors are read by what they mean, not by their status."""

import pytest

from driftlab.eventlog.messages import Message, Reply, Tokens
from driftlab.runtime.errors import Paused, ServiceError
from tests.support.calls import Recorder, ask
from tests.support.server import Fault, ModelServer, Raw, in_turn


def error(status, message="", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def gemini_quota(quota):
    details = f'[{{"violations": [{{"quotaId": "{quota}"}}]}}]'
    return Raw(429, f'[{{"error": {{"message": "You exceeded your current quota", "details": {details}}}}}]')


@pytest.mark.parametrize("fault", Fault)
def test_a_passing_fault_is_reported_and_tried_again(wire, fault):
    watcher = Recorder()
    with ModelServer(in_turn(fault, "ok")) as server:
        assert ask(server, watcher=watcher, **wire).message.text == "ok"
    assert len(watcher.failures) == 1


@pytest.mark.parametrize(
    "raw",
    [
        error(408),
        error(400, headers={"x-should-retry": "true"}),
        error(402, "Insufficient credits for calls in flight", {"retry-after": "0"}),
        error(429, "Too many tokens a minute for this context length"),
        error(500, "Context size has been exceeded."),
        error(200, "Upstream fault", code=502),
        gemini_quota("RequestsPerMinutePerProject"),
        Raw(200, ""),
        Raw(200, "null"),
        Raw(200, "[" * 5000),
        Raw(200, "<html>Sign in to the network</html>"),
        Raw(200, "not gzip", {"content-encoding": "gzip"}),
        Raw(200, {"choices": []}),
        Raw(200, {"choices": [{"message": {"content": "half"}, "finish_reason": "error"}]}),
        Raw(200, [{"choices": [{"delta": {"content": "half"}}]}, "[DONE]"]),
    ],
)
def test_worth_another_attempt(raw):
    with ModelServer(in_turn(raw, "ok")) as server:
        assert ask(server).message.text == "ok"


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (error(401, "Incorrect API key"), "the key is"),
        (error(400, "API key not valid. Please pass a valid API key."), "the key is"),
        (error(200, code=401), "the key is"),
        (error(429, type="insufficient_quota"), "quota"),
        (error(429, code="project_spend_limit_exceeded"), "quota"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (error(400, "Your credit balance is too low"), "quota"),
        (gemini_quota("RequestsPerDayPerProject"), "quota"),
        (error(402), "credit"),
        (error(429, headers={"retry-after": "7200"}), "wait of 120 minutes"),
        (error(400, "Model Not Exist"), "no such model"),
        (Raw(404, "Not Found"), "no such model or route"),
    ],
)
def test_what_only_the_user_can_mend_pauses_the_run(raw, reason):
    with ModelServer(in_turn(raw, "ok")) as server, pytest.raises(Paused, match=reason):
        ask(server)


@pytest.mark.parametrize(
    "raw",
    [
        error(400, "Unsupported value: temperature"),
        error(200, "Unsupported value: temperature", type="invalid_request_error"),
        error(500, "Unsupported value: temperature", {"x-should-retry": "false"}),
        Raw(422, {"detail": [{"msg": "Unsupported value: temperature"}]}),
    ],
)
def test_a_rejected_request_is_not_sent_again(raw):
    with ModelServer(in_turn(raw, "ok")) as server, pytest.raises(ServiceError, match="temperature"):
        ask(server)


@pytest.mark.parametrize(
    ("raw", "finish"),
    [
        (error(400, code="context_length_exceeded"), "overflow"),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "overflow"),
        (error(400, "The input token count exceeds the maximum number of tokens allowed"), "overflow"),
        (Raw(400, {"object": "error", "message": "This model's Maximum Context Length is 4096"}), "overflow"),
        (error(500, code=500, type="exceed_context_size_error"), "overflow"),
        (Raw(200, 'event: x\nerror: {"code": 400, "type": "exceed_context_size_error"}\n\n'), "overflow"),
        (error(400, code="content_filter"), "refused"),
        (error(403, "This model requires moderation. Your input was flagged"), "refused"),
    ],
)
def test_overflow_and_filtering_are_the_models_outcome_and_cost_nothing(wire, raw, finish):
    with ModelServer(in_turn(raw, "ok")) as server:
        reply = ask(server, price={"input": 1, "output": 1}, **wire)
    assert reply == Reply(Message("assistant"), finish, Tokens(), 0.0)


def test_a_call_that_the_server_cannot_parse_is_an_empty_reply_of_unknown_cost():
    with ModelServer(in_turn(error(500, "Failed to parse tool call arguments as JSON"), "ok")) as server:
        assert ask(server) == Reply(Message("assistant"))


def test_a_broken_stream_reports_the_usage_that_it_had_shown():
    watcher = Recorder()
    with ModelServer(in_turn(Fault.BROKEN_STREAM, "ok")) as server:
        ask(server, watcher=watcher, api="anthropic", stream=True, price={"input": 1, "output": 1})
    assert watcher.failures == [("the stream ended before the reply did", Tokens(2, output=1), 3 / 1e6)]
