"""What the wire formats share: their shape, and reading JSON and streams as servers really send them."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Protocol

import msgspec

from ....eventlog.messages import Message, Reply, Tokens, Tool

Json = dict[str, Any]
"""A request or a reply in a provider's own form."""

OPENAI_CALL_ID = re.compile(r"[A-Za-z0-9_.:-]{1,40}")

END_OF_STREAM: Json = {"type": "[DONE]"}
"""The event that stands for `data: [DONE]`."""

_DONE = b"[DONE]"
_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cache_read_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")


class Incomplete(Exception):
    """A 200 that holds no whole reply."""


class GaveUp(Exception):
    """A 200 whose finish reason is an error. It may be the server's or the model's."""


class Wire(Protocol):
    """One API, set up for one profile. It does no I/O."""

    route: str
    call_id: re.Pattern[str]
    """The tool-call ids that the API accepts."""
    one_call: Json
    """What asks for at most one tool call in a reply."""

    def headers(self, key: str | None) -> dict[str, str]:
        """The headers that the API demands, the key's among them."""
        ...

    def settings(self, stream: bool) -> Json:
        """The part of a request that is the same for every call. A setting that is None is not sent."""
        ...

    def conversation(
        self, messages: Sequence[Message], tools: Sequence[Tool], marks: Mapping[int, Json]
    ) -> Json:
        """The rest of a request, from a well-formed history. `marks` are the cache's, by position."""
        ...

    def assemble(self, events: Iterable[Json], body: Json) -> None:
        """Build in `body` what would have come unstreamed. If the stream fails, the usage so far is there."""
        ...

    def tokens(self, usage: Any) -> Tokens | None:
        """The `usage` of a body, in buckets that do not overlap."""
        ...

    def reply(self, body: Json) -> Reply:
        """The message and the finish of a body that holds no error."""
        ...


def decode(data: bytes) -> Any:
    """The JSON in some bytes, even with lone surrogates, raw control characters, NaN or bad UTF-8."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)


def is_event_stream(data: bytes) -> bool:
    """Told from the body, since servers stream unasked, answer whole when asked, and mislabel both."""
    return (
        data[:1024]
        .removeprefix(codecs.BOM_UTF8)
        .lstrip()
        .startswith((b"data:", b"event:", b":", b"id:", b"retry:"))
    )


def events(data: bytes) -> Iterator[Json]:
    """The server-sent events in a body. A last one that was cut off is left out."""
    lines: list[bytes] = []
    for line in data.removeprefix(codecs.BOM_UTF8).splitlines():
        if line.startswith(b"data:"):
            lines.append(line[5:].strip())
        elif line.startswith(b"error:"):  # older llama.cpp
            lines.append(b'{"error":%b}' % line[6:])
        elif not line and lines:
            event, lines = b"\n".join(lines), []
            if event == _DONE:
                yield END_OF_STREAM
                return
            if event:
                yield msgspec.convert(decode(event), dict)
    last = b"\n".join(lines)
    try:
        yield END_OF_STREAM if last == _DONE else msgspec.convert(decode(last), dict)
    except ValueError:
        return


def arguments_text(arguments: Any) -> str:
    """A call's arguments as text, whether they came as text or as data."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


def figure(usage: Any, *path: str) -> float | None:
    """A number inside a `usage`. Anything odd counts as unknown, so that it cannot cost us the reply."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) in (int, float) and 0 <= usage < 1e12 else None


def count(usage: Any, *path: str) -> int:
    """A number of tokens inside a `usage`, or 0."""
    return int(figure(usage, *path) or 0)


def openai_tokens(usage: Any, prompt: str, completion: str) -> Tokens | None:
    """Buckets from totals that include their details. No prompt is empty, so 0 means that nobody counted."""
    read = count(usage, prompt)
    if not read or (figure(usage, completion) is None and count(usage, "total_tokens") <= read):
        return None
    details = f"{prompt}_details"
    cached = _first_count(usage, details, _CACHE_READS)
    written = _first_count(usage, details, _CACHE_WRITES)
    if cached + written > read:  # a gateway has passed on Anthropic's count, which leaves the cache out
        read += cached + written
    # Some services bill reasoning but count it only in the total.
    output = max(count(usage, completion), count(usage, "total_tokens") - read)
    long = count(usage, details, "cache_write_tokens_details", "ttl_12h_tokens")
    return Tokens(read - cached - written, cached, written, output, min(long, written))


def _first_count(usage: Json, details: str, names: Sequence[str]) -> int:
    """A number that services give under various names, among the details or beside them."""
    places = [place for place in (usage.get(details), usage) if isinstance(place, dict)]
    counts = (count(place, name) for name in names for place in places if name in place)
    return next(filter(None, counts), 0)


def reported_cost(usage: Any) -> float | None:
    """A call's cost by the service. With the user's own key, OpenRouter's `cost` is only its fee."""
    cost = figure(usage, "cost")
    if isinstance(usage, dict) and usage.get("is_byok") is True:
        upstream = figure(usage, "cost_details", "upstream_inference_cost")
        return None if upstream is None else upstream + (cost or 0)
    return cost


def bearer(key: str | None) -> dict[str, str]:
    """The usual header for a key."""
    return {"authorization": f"Bearer {key}"} if key else {}


def described(tool: Tool) -> Json:
    """A tool's name, and its description if it has one."""
    return {"name": tool.name, "description": tool.description} if tool.description else {"name": tool.name}


def turns(messages: Sequence[Message]) -> Iterator[list[tuple[int, Message]]]:
    """The messages with their positions, in groups of one, but for the parts of a user's message."""
    for _, parts in groupby(enumerate(messages), lambda each: each[1].role == "user" or str(each[0])):
        yield list(parts)


def content(turn: Sequence[tuple[int, Message]], marks: Mapping[int, Json], kind: str) -> str | list[Json]:
    """Plain text, which every server takes, unless there are parts or marks."""
    if len(turn) == 1 and turn[0][0] not in marks:
        return turn[0][1].text
    return [{"type": kind, "text": message.text, **marks.get(index, {})} for index, message in turn]
