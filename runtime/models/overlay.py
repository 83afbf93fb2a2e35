"""A profile's settings, laid over a call that an agent's own client wrote.

The profile wins wherever it says something, since scores are published under its name. Where the provider
would refuse two settings together, the weaker gives way, whichever side it came from: a forced tool outranks
thinking, and thinking outranks sampling.
"""

from __future__ import annotations

from typing import Any

from .providers.base import Json

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ABOUT_DELIVERY = ("stream", "stream_options", "store", "include")
_LEAST_THINKING = 1024


def overlaid(own: Json, settings: Json, *, is_anthropic: bool, reasoning_fixes_sampling: bool) -> Json:
    """The body to send. Anthropic and OpenAI refuse sampling settings beside reasoning; others do not."""
    stated = {name: value for name, value in settings.items() if name not in _ABOUT_DELIVERY}
    if _field(own, "tool_choice", "type") in ("any", "tool") and is_anthropic:
        stated.pop("thinking", None)
    sent = merged(own, stated)
    if "output_config" in stated and isinstance(sent.get("messages"), list):  # a turn can have its own effort
        effort = {"output_config": stated["output_config"]}
        sent["messages"] = [
            merged(turn, effort) if isinstance(turn, dict) and "output_config" in turn else turn
            for turn in sent["messages"]
        ]

    alternatives = [OUTPUT_LIMITS, ("temperature", "top_p")] if is_anthropic else [OUTPUT_LIMITS]
    for names in alternatives:
        for name in set(names) - stated.keys() if stated.keys() & names else ():
            sent.pop(name, None)
    if reasoning_fixes_sampling and _reasons(sent):
        for name in sent.keys() & {"temperature", "top_p", "top_k"}:
            if reasoning_sides := [side for side in (stated, own) if name in side and _reasons(side)]:
                sent[name] = reasoning_sides[0][name]
            else:
                del sent[name]
    return _with_room_to_think(sent, stated) if is_anthropic else sent


def _with_room_to_think(sent: Json, stated: Json) -> Json:
    """Anthropic's thinking must end below `max_tokens`, and only thinking that is on can be cleared."""
    budget, limit = _field(sent, "thinking", "budget_tokens"), sent.get("max_tokens")
    if isinstance(budget, int) and isinstance(limit, int) and budget >= limit:
        if "thinking" not in stated:
            budget = max(limit * 3 // 4, _LEAST_THINKING)
        room = limit if budget < limit else budget + limit
        return merged(sent, {"thinking": {"budget_tokens": budget}, "max_tokens": room})
    edits = _field(sent, "context_management", "edits")
    if "thinking" in stated and not _reasons(sent) and isinstance(edits, list):
        kept = [edit for edit in edits if "clear_thinking" not in str(edit)]
        return merged(sent, {"context_management": {"edits": kept}})
    return sent


def merged(under: Json, over: Json) -> Json:
    """Objects are merged key by key, unless their `type`s differ."""
    both = dict(under)
    for name, value in over.items():
        old = both.get(name)
        if isinstance(old, dict) and isinstance(value, dict):
            types = {str(each["type"]) for each in (old, value) if "type" in each}
            both[name] = merged(old, value) if len(types) < 2 else value
        else:
            both[name] = value
    return both


def _reasons(body: Json) -> bool:
    asked = (
        _field(body, "thinking", "type")
        or _field(body, "reasoning", "effort")
        or body.get("reasoning_effort")
    )
    return asked not in (None, "disabled", "none")


def _field(body: Json, name: str, key: str) -> Any:
    return body[name].get(key) if isinstance(body.get(name), dict) else None
