"""Whose fault a provider's error is.

What the model wrote, or the length that its conversation grew to, is the model's outcome: it becomes a
`Reply`, and is scored. What no reply could have avoided is a `Failure`, and never is. `_MEANINGS` tells them
apart, by three kinds of sign:

- `codes` are whole values of an error's fields. They count also under a 500.
- `messages` are how a known server begins its own message. So do they.
- `phrases` may stand anywhere in a message. They count only where the status blames the request, since a
  failing service may mention anything.

A code or a message outweighs a phrase, which may be a quotation of the model. Between signs of equal weight,
one that is not scored wins. An error with no sign means what its status says, so a 5xx is the service's.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from ....eventlog.messages import Finish, Message, Reply, Tokens
from ...errors import Remedy
from ..http import Failure, Response, status_failure


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


class _Meaning(NamedTuple):
    """It is scored as a reply with this `finish`, or else it is a failure with this `advice`."""

    finish: Finish | None = None
    advice: str = ""
    remedy: Remedy = Remedy.PAUSE
    codes: re.Pattern[str] = _any_of()
    messages: re.Pattern[str] = _any_of()
    phrases: re.Pattern[str] = _any_of()


_QUOTA = _Meaning(
    advice="the quota or credit is spent",
    codes=_any_of(
        r"insufficient_quota|credit_balance_exhausted|\w*_(spend|usage)_limit_(exceeded|reached)",
        r"billing_(error|hard_limit\w*)|\S*PerDay\S*",
    ),
    # Not "You exceeded your current quota": Gemini says that of a limit which passes in a minute.
    messages=_any_of(
        r"insufficient (account )?(balance|credits)", r'.*"status_msg":"insufficient balance'
    ),  # MiniMax
    phrases=_any_of(
        r"credit balance is too low|specified (workspace )?api usage limits",
        r"insufficient (account )?(balance|credits)",
    ),
)
_OVERFLOW = _Meaning(
    "overflow",
    codes=_any_of(r"context_length_exceeded|exceed_context_size_error"),
    # Not llama.cpp's "Context size has been exceeded", which it says when other calls fill its memory.
    messages=_any_of(
        r"(the )?request (\(\d+ tokens\) )?exceeds the available context size",  # llama.cpp
        r"this model's maximum context length is",  # vLLM
    ),
    phrases=_any_of(
        r"context_length_exceeded|available context size|exceeds? context limit|exceeded model token limit",
        r"(exceed|maximum|(greater|longer|larger) than|too long|overflow).{0,80}context (length|window)",
        r"context (length|window).{0,40}(exceed|overflow|is full|is only|too small|not enough)",
        r"(prompt|input|messages) is too long|exceeds the maximum number of tokens|too many input tokens",
        r"(maximum|range of) (allowed )?(model|prompt|input) length|reduce the length of the messages",
        r"(prompt|input) token count.{0,40}exceeds|but the configured context size",
        r"max_tokens must be at least 1|max_new_tokens` must be <=",
    ),
)
_MEANINGS = (
    _QUOTA,
    _OVERFLOW,
    _Meaning(
        "refused",
        codes=_any_of(r"content_filter|\w*policy_?violation|(bio|cyber)_policy|data_?inspection_?failed"),
        phrases=_any_of(
            r"content_filter|policy_?violation|content (filtering|management) policy",
            r"(input|prompt) was flagged|content exists risk|data_?inspection_?failed",
        ),
    ),
    _Meaning(  # the server could not parse the model's call, which counts as an empty reply
        "stop",
        codes=_any_of(r"tool_use_failed|output_parse_failed|harmony_?error"),
        messages=_any_of(
            r"the server gave up on the reply: .*(malformed_(function|tool)|unexpected_tool)_call",  # Gemini
            r"(failed to|could not|unable to|error) pars(e|ing) (the )?(tool|function)[ _]?call",
            r"(tool|function)[ _]?call (parsing|validation) failed",
            r"(the )?model produced (output|invalid)|failed to parse input at|invalid diff: ",  # llama.cpp
            r"xml syntax error|expected element type <",  # Ollama, for calls in tags
            r"(invalid character '[^<]|unexpected end of json input).* api_error",  # and in JSON
            r"unexpected tokens? (remaining in message header|\d+ while expecting start token)",  # vLLM
            r"unknown (channel|recipient)",
        ),
    ),
    _Meaning(
        advice="the request alone is above the account's rate limit",
        remedy=Remedy.GIVE_UP,
        messages=_any_of(r"request too large.{0,200}tokens per min"),
    ),
    _Meaning(
        advice="the server cannot load the model",
        messages=_any_of(
            r"(failed|unable) to load (the )?model|error loading (the )?model|model failed to load",
            r"no models? loaded|model requires more (system|gpu) memory",
        ),
        phrases=_any_of(r"(failed|unable) to load (the )?model|insufficient system resources"),
    ),
    _Meaning(
        advice="the server lacks memory",
        remedy=Remedy.GIVE_UP,
        phrases=_any_of(r"(out of|not enough|insufficient) (\w+ )?memory|failed to allocate"),
    ),
    _Meaning(
        advice="the server takes no tools. Turn them on there, or start a run with `output_format: json`",
        messages=_any_of(r"\w+ param requires --jinja"),  # llama.cpp
        phrases=_any_of(
            r"(does not|doesn't) support (tool|function)|enable-auto-tool-choice|requires --jinja",
            r"(tools?|function) (use|calling) is not (supported|enabled)",
        ),
    ),
    _Meaning(
        advice="the provider cannot read the reasoning that was sent back",
        remedy=Remedy.DROP_REASONING,
        codes=_any_of(r"invalid_encrypted_content"),
        phrases=_any_of(
            r"encrypted content.{0,200}could not be (verified|decrypted)|invalid `?signature`? in `?thinking",
            r"invalid `?data`? in `?redacted_thinking|(corrupted|invalid) thought.signature",
            r"thought.signature is not valid",
        ),
    ),
    _Meaning(
        advice="the model cannot be asked for one call at a time",
        remedy=Remedy.DROP_ONE_CALL,
        phrases=_any_of(r"parallel_tool_(calls|use)"),
    ),
    _Meaning(
        advice="the server takes no cache marks",
        remedy=Remedy.DROP_CACHE_MARKS,
        phrases=_any_of(r"cache_control|prompt_cache_(breakpoint|options)"),
    ),
    _Meaning(
        advice="the model has no encrypted reasoning",
        remedy=Remedy.DROP_INCLUDE,
        phrases=_any_of(r"encrypted content is not supported"),
    ),
    _Meaning(
        advice="the key is missing, wrong or not allowed",
        codes=_any_of(r"invalid_api_key|authentication_error|api_key_invalid"),
        phrases=_any_of(r"api key (not valid|expired)|valid api key"),
    ),
    _Meaning(
        advice="there is no such model",
        codes=_any_of(r"model_not_(found|supported)|DeploymentNotFound|model_decommissioned"),
        phrases=_any_of(
            r"not a valid model|(invalid|unknown|unsupported|no such) model|supported (api )?model names",
            r"model( \S+)? (is |was |does )?not (found|exist)",
            r"model( \S+)? has been (decommissioned|deprecated|retired|removed)",
        ),
    ),
)
_OUTPUT_LIMIT_TOO_LARGE = _Meaning(
    advice="`max_tokens` is too large for this server. Give it more context, or start a run with fewer"
)
_BLAMES_THE_REQUEST = (400, 403, 413, 422)
_CODE_FIELDS = ("code", "type", "status", "details", "innererror", "metadata")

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


def interpret(error: Any, response: Response, tokens: Tokens | None) -> Reply | Failure:
    """An error as the model's own outcome, or as a failure."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = _text(fields.get("message") or fields.get("detail") or error)
    status = _status(fields, response)
    codes = [value[:2000] for name in _CODE_FIELDS for value in _strings_in(fields.get(name))]
    meaning = _meaning(" ".join((message[:2000], *codes)), codes, status)
    if meaning is None or (meaning is _QUOTA and status == 402 and response.retry_after() is not None):
        return status_failure(response, message, status)
    if meaning.finish is None:
        return Failure(f"{meaning.advice} (HTTP {response.status}: {message})", meaning.remedy)
    is_unbilled = meaning.finish == "overflow" or (meaning.finish == "refused" and response.status >= 400)
    return Reply(Message("assistant"), meaning.finish, tokens or (Tokens() if is_unbilled else None))


def _meaning(text: str, codes: list[str], status: int) -> _Meaning | None:
    # A server that wraps another's message puts a label of its own before it.
    beginnings = [label.end() for label in re.finditer(r'\A(?:\{")?|: "?', text[:100])][:3]
    found = [
        each
        for each in _MEANINGS
        if any(map(each.codes.fullmatch, codes)) or any(each.messages.match(text, at) for at in beginnings)
    ]
    if not found and status in _BLAMES_THE_REQUEST:
        found = [each for each in _MEANINGS if each.phrases.search(text)]
    if status not in (*_BLAMES_THE_REQUEST, 500, 502):  # it was throttled, or never reached a model
        found = [each for each in found if each.finish is None]
    may_be_output_limit = found == [_OVERFLOW] or (not found and status in _BLAMES_THE_REQUEST)
    if may_be_output_limit and _output_limit_is_to_blame(text):
        return _OUTPUT_LIMIT_TOO_LARGE
    return min(found, key=lambda each: each.finish is not None, default=None)


def _strings_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings_in(item)]
    return [value] if isinstance(value, str) else []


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
