"""Finding the tool calls in a text, in the notations that open models are trained on.

A server with no parser for its model, or the wrong one, passes such text on. Chat templates differ mostly in
their special tokens, which are passed over here. What remains has one of four shapes:

    {"name": "look", "arguments": {...}}    an object that names the tool: Hermes, Qwen, Llama, Command R
    look[ARGS]{...}                         the name, then an object: Mistral, DeepSeek, Kimi, gpt-oss, Gemma
    <function=look><parameter=at>sky...     the name, then tags, which `tagged_calls.py` reads
    [look(at="sky")]                        a call as in Python: Llama, LFM, OLMo

A call must be complete, and a name counts only at the start of a line or after markup. So a sentence that
mentions a tool holds no call. One that quotes a call does, and `ends_text` tells it by the words that follow.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .literals import LiteralParser
from .tagged_calls import tagged_arguments, with_plain_tags

_MAX_FALSE_STARTS = 256
"""Each can cost a pass over the whole text."""

_NAME_KEYS = ("tool", "name", "tool_name", "function", "function_name", "recipient_name", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
_ENVELOPE_KEYS = ("id", "type", "tool_call_id")

_SPECIAL_TOKEN = r"<[|｜][^<>\s]{1,60}[|｜]>|\[[A-Z_]{3,20}\]"
_NAMESPACE = r"(?:functions|default_api|tools?)[.:]"
_BEFORE_NAME = (
    r"""(?:^[ \t]*|[>\]\[=] ?|(?<=\)), ?|(?:name|tool)=["']|call:(?:\w+:)?|Action: *|print\(|<"""
    r"""|[.!?:](?=\w+\{"))"""  # a server that strips special tokens leaves the name glued to the prose
    rf"(?:{_NAMESPACE})?"
)
_BEFORE_OBJECT = re.compile(
    rf"""(?::\d+|\[CALL_ID\]\w+|{_SPECIAL_TOKEN}|</?\w*(?:name|arguments|parameters|args|sep)>"""
    r"""|commentary|analysis|json|code|Action Input:|[\s`"'>=])*+(?=\{)"""
)
_BEFORE_BRACKET = re.compile(r"(?:\.call)?\(")
_FIRST_KEY = re.compile(r"""\{\s*["']\w+["']\s*:""")
_TAG_OR_TOKEN = re.compile(rf"{_SPECIAL_TOKEN}|<[^<>\n]{{1,60}}>|</\w*\Z")
_MARKUP = re.compile(rf"{_SPECIAL_TOKEN}|<[|｜]?(?:[\w｜]+[:｜])?(?:tool|function|invoke|start_function)|```")


class WrittenCall(NamedTuple):
    name: Any
    arguments: Any


class FoundCall(NamedTuple):
    call: WrittenCall
    start: int
    is_plain_json: bool
    """It has the form that `output_format: json` asks for."""
    ends_text: bool
    """Only markup follows it."""


def prose_before_call(text: str, tool: str) -> str:
    """What a model wrote before it began the markup of its call."""
    text = with_plain_tags(text)
    start = next((found.start for found in calls_in(text, [tool])), 0)
    markup = _MARKUP.search(text, 0, start + 1)
    return text[: markup.start() if markup else start].rstrip("[ \n")


def offered_name(written: Any, offered: Collection[str]) -> str | None:
    """The tool that a name means, despite its case, a namespace, or the tokens that a parser left on it."""
    if not isinstance(written, str):
        return None
    if written in offered:
        return written
    bare = re.split(r"[<\[(\s]", written[:200].strip())[0]
    bare = re.split(r"[.:/=]", re.sub(r":\d+$", "", bare))[-1]
    alike = [
        name
        for name in offered
        if re.fullmatch(rf"(?:{re.escape(name)})+(?:commentary|analysis)?(?:json)?", bare, re.IGNORECASE)
    ]
    return alike[0] if len(alike) == 1 else None


def calls_in_data(data: Any, offered: Collection[str]) -> list[WrittenCall]:
    """The calls in a value: it is one, or wraps some, as `{"tool_calls": [{"function": ...}]}` does."""
    if isinstance(data, list):
        return [call for item in data for call in calls_in_data(item, offered)]
    if not isinstance(data, dict):
        return []
    name_key = next((key for key in _NAME_KEYS if isinstance(data.get(key), str)), None)
    if name_key:
        return _named_call(data, name_key, offered)
    if len(data) == 1:
        ((name, arguments),) = data.items()
        if name in offered and isinstance(arguments, dict):
            return [WrittenCall(name, arguments)]
    return calls_in_data(list(data.values()), offered)


def _named_call(data: dict[str, Any], name_key: str, offered: Collection[str]) -> list[WrittenCall]:
    name = data[name_key]
    if "description" in data and "parameters" in data:
        return []  # the model repeats a tool's definition
    for key in _ARGUMENT_KEYS:
        if key in data and re.fullmatch(r"[\w.:-]+", name):
            return [WrittenCall(name, data[key])]
    if offered_name(name, offered):
        beside = {key: value for key, value in data.items() if key not in (name_key, *_ENVELOPE_KEYS)}
        return [WrittenCall(name, beside)]
    return []


def calls_in(text: str, offered: Collection[str]) -> Iterator[FoundCall]:
    """The complete calls in a text. One to a tool that is not `offered` is seen only if it is an object."""
    text, names = with_plain_tags(text), "|".join(map(re.escape, offered))
    starts = re.compile(rf"""\{{(?=\s*["'])|{_BEFORE_NAME}(?P<name>{names})(?![\w-])""", re.MULTILINE)
    prose_end = _end_of_prose(text)
    position = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (start := starts.search(text, position)):
        parser, plain = LiteralParser(text, start.start()), None
        try:
            if start["name"]:
                arguments, position = _arguments_after(text, start.end(), start["name"])
                calls = [WrittenCall(start["name"], arguments)]
            else:
                data = parser.value()
                calls, position = calls_in_data(data, offered), parser.position
                if parser.is_json:
                    plain = WrittenCall(data.get("tool", data.get("name")), data.get("arguments", {}))
        except (ValueError, RecursionError):
            # A part of a broken object is no call, even if it looks like one.
            position = parser.position if _FIRST_KEY.match(text, start.start()) else start.end()
            false_starts += 1
        else:
            yield from (
                FoundCall(call, start.start(), call == plain, position >= prose_end) for call in calls
            )


def _end_of_prose(text: str) -> int:
    """Where the last word or question mark outside markup ends."""
    blanked = _TAG_OR_TOKEN.sub(lambda markup: " " * len(markup[0]), text)
    last = re.search(r"[\w?]", blanked[::-1])
    return len(text) - last.start() if last else 0


def _arguments_after(text: str, position: int, name: str) -> tuple[Any, int]:
    """The arguments that follow a tool's name, and where they end. Raises `ValueError` if none do."""
    if bracket := _BEFORE_BRACKET.match(text, position):
        parser = LiteralParser(text, bracket.end())
        return parser.keyword_arguments(), parser.position
    if markup := _BEFORE_OBJECT.match(text, position):
        parser = LiteralParser(text, markup.end())
        return parser.value(), parser.position
    return tagged_arguments(text, position, name)


def values_in(arguments: str) -> list[Any]:
    """The values in a native call's arguments, which a server may have run together or left markup on."""
    text = re.sub(r"\A\s*```(?:json)?", "", arguments)
    parser = LiteralParser(text)
    values = [parser.value()]
    with suppress(ValueError):
        while parser.skip("") and text.startswith("{", parser.position):
            values.append(parser.value())
        if not re.sub(rf"{_SPECIAL_TOKEN}|</\w+>|```", "", text[parser.position :]).strip():
            return values
    raise ValueError("more follows the arguments")
