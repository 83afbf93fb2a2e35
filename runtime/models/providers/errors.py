"""What a provider's error means. Statuses mislead, so its codes and its words are read first."""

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
    r'insufficient (balance|credits)|"quotaId": "[^"]*PerDay',
)
# Nor is "Context size has been exceeded", which llama.cpp says when other calls have filled its memory.
_OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|context (length|window)|available context size",
    r"exceeds? context limit",
    r"(prompt|input) is too long|exceeds the maximum number of tokens|maximum model length",
    r"max_tokens must be at least 1",
)
_FILTER = _any_of(
    r"content_filter|policy_?violation|\b(bio|cyber)_policy|content (filtering|management) policy",
    r"(input|prompt) was flagged|content exists risk",
)
_UNPARSED_CALL = _any_of(
    r"tool_use_failed|(failed to parse|error parsing) tool call|failed to parse input at"
)
_BAD_KEY = _any_of(
    r"invalid_api_key|authentication_error|api_key_invalid|api key (not valid|expired)|valid api key"
)
_NO_MODEL = _any_of(r"model_not_found|DeploymentNotFound|model not exist|not a valid model|invalid model")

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

    if _QUOTA.search(error_text) and not (status == 402 and response.retry_after() is not None):
        return Failure(f"the quota or credit is spent (HTTP {response.status}: {message})", Remedy.PAUSE)
    if status in (400, 403, 413, 422, 500):
        if _OVERFLOW.search(error_text):
            return Reply(Message("assistant"), "overflow", tokens or Tokens())
        if _FILTER.search(error_text):
            unbilled = Tokens() if response.status >= 400 else None
            return Reply(Message("assistant"), "refused", tokens or unbilled)
        if _UNPARSED_CALL.search(error_text):
            return Reply(Message("assistant"), "stop", tokens)
    if status == 400 or response.status < 300:
        # Some providers report a bad key or an unknown model as a plain 400, or inside a 200.
        if _BAD_KEY.search(error_text):
            status = 401
        elif _NO_MODEL.search(error_text):
            status = 404
    return status_failure(response, message, status)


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
