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
        error(500, "content_filter service unavailable, try again"),
        error(500, code="content_filter_error"),
        error(500, "the worker that checks the maximum context length is down"),
        error(502, "no answer from the service that failed to parse tool calls"),
        error(503, code="content_filter"),
        error(200, "policy_violation classifier timed out"),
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
        (error(403, "Insufficient account balance"), "quota"),
        (Raw(200, {"choices": None, "base_resp": {"status_msg": "insufficient balance"}}), "quota"),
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
        (error(400, code="data_inspection_failed"), "refused"),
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


def ended(finish, native, **message):
    return Raw(
        200, {"choices": [{"message": message, "finish_reason": finish, "native_finish_reason": native}]}
    )


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (400, "'max_tokens' is too large: 8000. The maximum context length is 8192 tokens", "max_tokens"),
        (
            400,
            "Maximum context length is 8,192. You asked for 700 in the messages, 8,000 in the completion",
            "max_",
        ),
        (400, "input length and `max_tokens` exceed context limit: 900 + 200000 > 200000", "max_tokens"),
        (400, "max_tokens=9000 cannot be greater than max_model_len=8192", "max_tokens"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", "max_tokens"),
        (500, "error loading model: the context length exceeds what fits", "cannot load"),
        (500, "model requires more system memory (9 GiB) than is available", "cannot load"),
        (400, "gemma:2b does not support tools", "output_format: json"),
        (400, "The model `m` does not exist", "no such model"),
        (400, "The supported API model names are a and b", "no such model"),
    ],
)
def test_what_no_reply_could_have_avoided_pauses_the_run_and_is_logged(status, message, advice):
    watcher = Recorder()
    with ModelServer(in_turn(error(status, message), "ok")) as server, pytest.raises(Paused, match=advice):
        ask(server, watcher=watcher)
    assert message in watcher.failures[0][0]


def test_a_proxy_that_wants_a_password_pauses_the_run():
    with ModelServer(in_turn(Raw(407), "ok")) as server, pytest.raises(Paused, match="the proxy answered"):
        ask(server)


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' is too large: 512. The maximum context length is 8192 and you have 7900 input tokens",
        "input length and `max_tokens` exceed context limit: 195000 + 8192 > 200000",
        "max_tokens must be at least 1, got -40",
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "Please reduce the length of the messages or completion.",
        "prompt token count of 70000 exceeds the limit of 64000",
        "The total length of all messages is too long.",
        "Too many input tokens. Max input tokens: 8192",
        "Input length 9000 exceeds the maximum allowed input length of 8192 tokens",
        "Prompt has 9,000 tokens, but the configured context size is 8,192 tokens",
        "Range of input length should be [1, 30720]",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "invalid params, context window exceeds limit",
        "prompt too long; exceeded max context length by 12 tokens",
        "the model is loaded with context length of only 7866 tokens, which is not enough",
        "litellm.BadRequestError: Context Window exceeded for given call.",
        "The context overflows. Try to load the model with a larger context length",
    ],
)
def test_a_conversation_that_outgrew_the_context_is_still_an_overflow(message):
    with ModelServer(in_turn(error(400, message), "ok")) as server:
        assert ask(server).finish == "overflow"


@pytest.mark.parametrize(
    "raw",
    [
        error(500, "The model produced output that does not match the expected format"),
        error(500, "XML syntax error on line 9: unexpected EOF"),
        error(500, "invalid character ']' after object key:value pair", type="api_error"),
        error(500, "error parsing tool call: raw='insufficient balance, maximum context length'"),
        error(500, "Unexpected token 11 while expecting start token 200006"),
        Raw(500, {"error parsing tool call": "invalid character 'c' looking for beginning of value"}),
        Raw(200, [{"error": "failed to parse XML: XML syntax error on line 1"}]),
        ended("error", "MALFORMED_FUNCTION_CALL"),
        ended("function_call_filter: MALFORMED_FUNCTION_CALL", None),
        Raw(
            200, [{"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}]
        ),
    ],
)
def test_a_call_beyond_parsing_gets_no_second_try(raw):
    with ModelServer(in_turn(raw, "ok")) as server:
        assert ask(server) == Reply(Message("assistant"))


@pytest.mark.parametrize(
    ("raw", "logged"),
    [
        (ended("stop", "network_error", content="hal"), "network_error"),
        (ended("stop", None, content=""), "counts no tokens"),
        (Raw(200, {"choices": None, "base_resp": {"status_msg": "upstream is down"}}), "upstream is down"),
        (error(500, "out of memory at the maximum context length"), "out of memory"),
        (error(500, "invalid character '<' looking for beginning of value", type="api_error"), "'<'"),
    ],
)
def test_an_upstream_fault_is_logged_and_tried_again(raw, logged):
    watcher = Recorder()
    with ModelServer(in_turn(raw, "ok")) as server:
        assert ask(server, watcher=watcher).message.text == "ok"
    assert logged in watcher.failures[0][0]


def test_a_wait_in_the_body_is_obeyed():
    raw = error(429, details=[{"@type": "google.rpc.RetryInfo", "retryDelay": "3600.5s"}])
    with ModelServer(in_turn(raw, "ok")) as server, pytest.raises(Paused, match="wait of 60 minutes"):
        ask(server)


@pytest.mark.parametrize(
    ("fault", "unknown"),
    [
        *((fault, 1) for fault in (Fault.DROPPED, Fault.BROKEN_STREAM, Fault.BROKEN_JSON, Raw(504))),
        *((fault, 0) for fault in (Fault.THROTTLED, Fault.SERVER_ERROR, Fault.EMPTY_200)),
    ],
)
def test_an_attempt_that_broke_after_it_was_sent_has_an_unknown_cost(fault, unknown):
    watcher = Recorder()
    with ModelServer(in_turn(fault, "ok")) as server:
        ask(server, watcher=watcher)
    assert watcher.unknown_costs == unknown


def test_a_failed_attempt_has_a_status_if_anything_answered():
    watcher = Recorder()
    with ModelServer(in_turn(Fault.DROPPED, Fault.EMPTY_200, Fault.THROTTLED, "ok")) as server:
        ask(server, watcher=watcher)
    assert watcher.statuses == [None, 200, 429]


def test_a_timeout_has_an_unknown_cost_and_a_refused_connection_has_none():
    watcher = Recorder()
    with ModelServer(in_turn("ok"), latency=60) as server, pytest.raises(ServiceError, match="timeout"):
        ask(server, watcher=watcher, timeout_seconds=0.05, retries=0)
    with pytest.raises(ServiceError, match="connection failed"):
        ask(server, watcher=watcher, retries=0)
    assert (len(watcher.failures), watcher.unknown_costs) == (2, 1)


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_above_the_whole_rate_limit_is_neither_scored_nor_waited_for(status):
    message = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 37313."
    raw = error(status, f"{message} Reduce the length of the messages.", code="rate_limit_exceeded")
    with ModelServer(in_turn(raw, "ok")) as server, pytest.raises(ServiceError, match="Limit 30000"):
        ask(server)


def streamed(*choices):
    return Raw(200, [{"choices": [choice]} for choice in (*choices, {"finish_reason": "stop"})])


def fragment(index, **function):
    return {"delta": {"tool_calls": [{"index": index, "id": "a", "function": function}]}}


LOOK_UP = {"name": "look", "arguments": '{"at":"sky"}'}


@pytest.mark.parametrize(
    "raw",
    [
        ended("function_call", None, function_call=LOOK_UP),
        streamed(*({"delta": {"function_call": {key: value}}} for key, value in LOOK_UP.items())),
        streamed({"message": {"tool_calls": [{"function": LOOK_UP}]}}),
        streamed(fragment(0, **LOOK_UP), {"message": {"tool_calls": [{"function": LOOK_UP}]}}),
        streamed(fragment(0, name="look"), fragment(1, arguments='{"at":'), fragment(2, arguments='"sky"}')),
        streamed(fragment(-1, name="lo"), fragment(-1, name="ok"), fragment(-1, arguments={"at": "sky"})),
    ],
)
def test_a_call_in_an_unusual_place_is_not_lost(raw):
    with ModelServer(in_turn(raw, "ok")) as server:
        (call,) = ask(server).message.calls
    assert {"name": call.name, "arguments": call.arguments} == LOOK_UP


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 21, "completion_tokens": 0, "total_tokens": 81},
        {"prompt_tokens": 21, "total_tokens": 81},
    ],
)
def test_output_that_shows_only_in_the_total_is_counted(usage):
    raw = Raw(200, {"choices": [{"message": {"content": "ok"}}], "usage": usage})
    with ModelServer(in_turn(raw)) as server:
        assert ask(server).tokens == Tokens(21, output=60)
