"""Reading the arguments of a call that is written in tags.

It looks like XML but is none: values are not escaped, and each family of models marks the tags as its own.
`with_plain_tags` takes those marks off, so that three forms of an argument remain:

    <parameter=at>sky</parameter>                      or with `name="at"`
    <arg_key>at</arg_key><arg_value>sky</arg_value>
    <at>sky</at>

Every value is text. The tool's schema gives it its type.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .literals import by_key

_CALL_TAGS = ("function", "invoke", "tool_call", "call")
_TAG_NAMES = "|".join((*_CALL_TAGS, "tool_calls", "tool_sep", "param", "parameter", "arg_key", "arg_value"))
_PLAIN_SPELLINGS = (
    (re.compile(r"\]<\]\w+\[>\["), ""),  # MiniMax puts a token before every tag
    (re.compile(r"<\|open\|>([^<>]*)<\|sep\|>"), r"<\1>"),  # Kimi has tokens for the brackets
    (re.compile(r"<\|close\|>([^<>]*)<\|sep\|>"), r"</\1>"),
    (re.compile(rf"<(/?)(?:[|｜]*\w+[:|｜]+ ?)?({_TAG_NAMES})(?::\w+)?(?=[\s=>])"), r"<\1\2"),  # a namespace
)

_REST_OF_TAG = re.compile(r"""(?:["'](?: \w+="[^"<>]*")*)?\s*>?(?:\s*<tool_sep>)?""")
_PARAMETER = r"(?:param(?:eter)?|argument)"
_NEXT_PARAMETER = rf"<{_PARAMETER}(?:=| name=| key=)"
_NAMED_PARAMETER = rf"""\s*{_NEXT_PARAMETER}["']?(?P<key>[^"'<>\s]+)[^<>]*>"""
_CALL_START = rf"<(?:{'|'.join(_CALL_TAGS)})[\s=>]"
_CALL_END = rf"</(?:{'|'.join(_CALL_TAGS)})>"
_ARGUMENT_FORMS = [
    re.compile(form, re.DOTALL)
    for form in (
        rf"{_NAMED_PARAMETER}(?P<value>(?:(?!{_NEXT_PARAMETER}).)*?)</{_PARAMETER}[\d/]?>",
        # Models drop or misname the closing tag. The value must not then swallow the next argument or call.
        rf"{_NAMED_PARAMETER}(?P<value>(?:(?!{_CALL_START}).)*?)"
        rf"(?:</(?P=key)>\s*)?(?={_NEXT_PARAMETER}|{_CALL_END})",
        r"\s*<arg_key>(?P<key>[^<>]+)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>",
    )
]
_OPENING_TAG = re.compile(r"\s*<(\w+)>")
_CLOSING_TAG = re.compile(r"\s*</(\w+)>")
_CDATA = re.compile(r"\A<!\[CDATA\[(.*)\]\]>\Z", re.DOTALL)


class _Tagged(NamedTuple):
    key: str
    value: str
    end: int


def with_plain_tags(text: str) -> str:
    """The text with the tags of its calls spelt alike, whichever model wrote them."""
    for marked, plain in _PLAIN_SPELLINGS:
        text = marked.sub(plain, text)
    return text


def tagged_arguments(text: str, position: int, name: str) -> tuple[dict[str, str], int]:
    """The arguments after the tool's `name`, and the call's end. Raises `ValueError` if it has none."""
    if rest := _REST_OF_TAG.match(text, position):
        position = rest.end()
    arguments = []
    while argument := _argument(text, position):
        arguments.append(argument)
        position = argument.end
    closing = _CLOSING_TAG.match(text, position)
    if closing is None or closing[1] not in (*_CALL_TAGS, name):
        raise ValueError("the call is not closed")
    return _by_key(arguments), closing.end()


def nested_values(text: str) -> list[str] | dict[str, str]:
    """The array (of `<item>`s) or the object that a whole text spells in tags. Else raises `ValueError`."""
    elements, position = [], 0
    while element := _element(text, position):
        elements.append(element)
        position = element.end
    if not elements or text[position:].strip():
        raise ValueError("it is not all tags")
    if all(element.key == "item" for element in elements):
        return [element.value for element in elements]
    return _by_key(elements)


def _argument(text: str, position: int) -> _Tagged | None:
    for form in _ARGUMENT_FORMS:
        if found := form.match(text, position):
            return _Tagged(found["key"].strip(), _content(found["value"]), found.end())
    return _element(text, position)


def _element(text: str, position: int) -> _Tagged | None:
    """`<key>value</key>`, whose value may hold more elements of that name."""
    opening = _OPENING_TAG.match(text, position)
    if opening is None:
        return None
    depth = 0
    for tag in re.compile(rf"<(/?){opening[1]}>").finditer(text, position):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return _Tagged(opening[1], _content(text[opening.end() : tag.start()]), tag.end())
    return None


def _content(value: str) -> str:
    return _CDATA.sub(r"\1", value.strip())


def _by_key(tagged: list[_Tagged]) -> dict[str, str]:
    return by_key([(each.key, each.value) for each in tagged])
