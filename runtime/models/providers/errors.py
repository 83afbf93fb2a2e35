"""What a provider's error means. Statuses mislead, so its codes and its words are read first.

The question is whose fault it is. What the model wrote, or the length that the conversation grew to, is the
model's outcome, and becomes a `Reply`. What no reply could have avoided is a `Failure`, and is never scored.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ....eventlog.messages import Message, Reply, Tokens
from ..http import Failure, Remedy, Response, status_failure


def _any_of(*error_text: str) -> re.Pattern[str]:
    return re.compile("|".join(error_text), re.IGNORECASE)


# "You exceeded your current quota" is not here: Gemini says it of a limit that passes in a minute.
_QUOTA = _any_of(
    r"insufficient_quota|credit_balance_exhausted|_(spend|usage)_limit_(exceeded|reached)",
    r"billing_(error|hard_limit)|credit balance is too low|specified (workspace )?api usage limits",
    r'insufficient (account )?(balance|credits)|"quotaId": "[^"]*PerDay',
)
# Nor is "Context size has been exceeded", which llama.cpp says when other calls have filled its memory.
_OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|available context size|exceeds? context limit",
    r"(exceed|maximum|greater than|longer than|larger than|too long|overflow).{0,80}context (length|window)",
    r"context (length|window).{0,40}(exceed|overflow|is full|is only|too small|not enough)",
    r"max_new_tokens` must be <=|exceeded model token limit",
    r"(prompt|input|messages) is too long|exceeds the maximum number of tokens|too many input tokens",
    r"(maximum|range of) (allowed )?(model|prompt|input) length|reduce the length of the messages",
    r"(prompt|input) token count.{0,40}exceeds|but the configured context size",
    r"max_tokens must be at least 1",
)
_FILTER = _any_of(
    r"content_filter|policy_?violation|\b(bio|cyber)_policy|content (filtering|management) policy",
    r"(input|prompt) was flagged|content exists risk|data_?inspection_?failed",
)
_UNPARSED_CALL = _any_of(
    r"tool_use_failed|output_parse_failed|malformed_(function|tool)_call|unexpected_tool_call",
    r"(failed to|could not|unable to|error) pars(e|ing) (the )?(tool|function)[ _]?call",
    r"(tool|function)[ _]?call (parsing|validation) failed|model produced (output|invalid)",
    r"failed to parse input at|invalid diff: ",  # llama.cpp
    r"xml syntax error|expected element type <",  # Ollama's parsers for calls in tags
    r"^(invalid character '[^<]|unexpected end of json input).*api_error",  # and for those in JSON
    r"harmony_?error|remaining in message header|while expecting start token|unknown (channel|recipient)",
)
_ABOVE_RATE_LIMIT = _any_of(r"request too large.{0,200}tokens per min")
_NOT_LOADED = _any_of(
    r"(failed|unable) to load (the )?model|error loading (the )?model|model failed to load|no models? loaded",
    r"requires more (system|gpu) memory|insufficient system resources",
)
_OUT_OF_MEMORY = _any_of(r"(out of|not enough|insufficient) (\w+ )?memory|failed to allocate")
_NO_TOOLS = _any_of(
    r"(does not|doesn't) support (tool|function)|enable-auto-tool-choice|requires --jinja",
    r"(tools?|function) (use|calling) is not (supported|enabled)",
)
_OUTPUT_LIMIT = r"max_?(?:completion_|output_?|new_)?tokens"
_OUTPUT_LIMIT_REFUSED = _any_of(
    rf"{_OUTPUT_LIMIT}.{{0,80}}(too (large|high|big)|greater than|less than|at most|exceed|range|maximum)",
    rf"range of {_OUTPUT_LIMIT}",
)
_NAMES_THE_PROMPT = _any_of(r"prompt|input|messages")
# The figures in an error about the context, as OpenAI, vLLM, SGLang, OpenRouter, Anthropic and TGI word it.
_CONTEXT_SIZE = _any_of(r"\+ \d+ > (\d+)|context (?:length|window|size)\D{0,12}(\d+)|must be <= (\d+)")
_OUTPUT_ASKED = _any_of(
    rf"\+ (\d+) >|too large: (\d+)|(\d+) `?{_OUTPUT_LIMIT}|{_OUTPUT_LIMIT}\W{{1,4}}(\d+)",
    r"(\d+) (?:tokens )?(?:in|for) the (?:completion|output)|(\d+) output tokens",
)
_BAD_KEY = _any_of(
    r"invalid_api_key|authentication_error|api_key_invalid|api key (not valid|expired)|valid api key"
)
_NO_MODEL = _any_of(
    r"model_not_(found|supported)|DeploymentNotFound|not a valid model",
    r"(invalid|unknown|unsupported|no such) model",
    r"model( \S+)? (is |was |does )?not (found|exist)|supported (api )?model names",
    r"model_decommissioned|model( \S+)? has been (decommissioned|deprecated|retired|removed)",
)

_STATUS_OF_KIND = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "slow_down": 429,
    "overloaded_error": 529,
}
_DIAGNOSTIC_FIELDS = ("code", "type", "status", "details", "innererror", "metadata")


def interpret(error: Any, response: Response, tokens: Tokens | None) -> Reply | Failure:
    """An error as the model's own outcome (overflow, refusal, a call beyond parsing), or as a failure."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = _text(fields.get("message") or fields.get("detail") or error)
    error_text = f"{message[:2000]} {json.dumps([fields.get(name) for name in _DIAGNOSTIC_FIELDS])[:4000]}"
    status = _status(fields, response)

    # These errors quote what the model wrote, which may hold the words of any other error.
    if status in (400, 422, 500, 502) and _UNPARSED_CALL.search(error_text):
        return Reply(Message("assistant"), "stop", tokens)
    if _QUOTA.search(error_text) and not (status == 402 and response.retry_after() is not None):
        return Failure(f"the quota or credit is spent (HTTP {response.status}: {message})", Remedy.PAUSE)
    if _ABOVE_RATE_LIMIT.search(error_text):  # no wait would help, and the limit is the account's
        return Failure(f"HTTP {response.status}: {message}", Remedy.GIVE_UP)
    if status in (400, 403, 413, 422, 500):
        if advice := _setup_advice(error_text):
            return Failure(f"{advice} (HTTP {response.status}: {message})", Remedy.PAUSE)
        if _OVERFLOW.search(error_text) and not _OUT_OF_MEMORY.search(error_text):
            return Reply(Message("assistant"), "overflow", tokens or Tokens())
        if _FILTER.search(error_text):
            unbilled = Tokens() if response.status >= 400 else None
            return Reply(Message("assistant"), "refused", tokens or unbilled)
    if status in (400, 422, 500) or response.status < 300:
        # Some providers report a bad key or an unknown model under a general status, or inside a 200.
        if _BAD_KEY.search(error_text):
            status = 401
        elif _NO_MODEL.search(error_text):
            status = 404
    return status_failure(response, message, status)


def _setup_advice(error_text: str) -> str | None:
    """What the user must change, if the error lies in the server's setup or in the profile."""
    if _NOT_LOADED.search(error_text):
        return "the server cannot load the model"
    if _NO_TOOLS.search(error_text):
        return "the server takes no tools. Turn them on there, or start a run with `output_format: json`"
    if _output_limit_is_to_blame(error_text):
        return "`max_tokens` is too large for this server. Give it more context, or start a run with fewer"
    return None


def _output_limit_is_to_blame(error_text: str) -> bool:
    """Servers keep room for `max_tokens`. If that is most of the context, the prompt is not what fills it."""
    without_commas = re.sub(r"(?<=\d),(?=\d{3})", "", error_text)
    context, asked = _figure(_CONTEXT_SIZE, without_commas), _figure(_OUTPUT_ASKED, without_commas)
    if context and asked:
        return asked > context / 2
    return bool(_OUTPUT_LIMIT_REFUSED.search(error_text)) and not _NAMES_THE_PROMPT.search(error_text)


def _figure(pattern: re.Pattern[str], text: str) -> float | None:
    found = pattern.search(text)
    return float(next(filter(None, found.groups()))) if found else None


def _status(fields: dict[str, Any], response: Response) -> int:
    """The status that an error would have had, if it came inside a 200."""
    if response.status >= 300:
        return response.status
    for value in (str(fields.get(name)) for name in ("code", "type", "status")):
        if re.fullmatch("[45][0-9][0-9]", value):
            return int(value)
        if value in _STATUS_OF_KIND:
            return _STATUS_OF_KIND[value]
    return 500


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
