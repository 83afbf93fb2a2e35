"""Reading a YAML or JSON file into plain data, with the place of every key.

PyYAML parses, and we turn its nodes into values. Its own constructor would keep the last of two equal keys in
silence, read `1e-3` as text and `010` as eight, and expand aliases without a limit.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

from ...eventlog.encoding import safe

MAX_DEPTH = 32
MAX_VALUES = 50_000  # counted with every alias written out, as are the characters
MAX_CHARACTERS = 2_000_000
LOOK_ALIKES = "\u00a0\u2000-\u200f\u202f\u2060\u3000\ufeff\uff1a"  # of a space or a colon

Keys = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"[-+]?[0-9]+(_[0-9]+)*")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_OPENING = (yaml.BlockMappingStartToken, yaml.BlockSequenceStartToken)
_OPENING_BRACKET = (yaml.FlowMappingStartToken, yaml.FlowSequenceStartToken)
_CLOSING = (yaml.BlockEndToken, yaml.FlowMappingEndToken, yaml.FlowSequenceEndToken)


class YamlFault(yaml.MarkedYAMLError):
    """Valid YAML, or nearly, that we refuse in our own words."""

    def __init__(self, at: yaml.Node | yaml.Token, cause: str) -> None:
        super().__init__(problem=cause, problem_mark=at.start_mark)


class YamlDocument:
    """The `data` of a text, the `marks` of its keys, and each scalar as it was `written`."""

    def __init__(self, text: str) -> None:
        self.marks: dict[Keys, yaml.Mark] = {}
        self.written: dict[Keys, str] = {}
        self._values = self._characters = 0
        root = yaml.compose(_separated_by_spaces(text), yaml.SafeLoader)
        self.data = {} if root is None else self._value(root, (), 0)

    def _value(self, node: yaml.Node, keys: Keys, depth: int) -> Any:
        self._check(node, depth)
        self.marks.setdefault(keys, node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            self.written[keys] = node.value
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*keys, index), depth + 1) for index, item in enumerate(node.value)]
        merged, own = {}, {}
        for key, item in node.value:
            if key.tag == _TAG + "merge":
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(source, yaml.MappingNode):
                        raise YamlFault(key, "`<<` needs a mapping to merge.")
                    merged = self._value(source, keys, depth + 1) | merged
                continue
            self._check(key, depth + 1)
            name = _text(key)
            if name in own:
                first = self.marks[*keys, name].line + 1
                raise YamlFault(key, f"this key is already set on line {first}.")
            self.marks[*keys, name] = key.start_mark
            own[name] = self._value(item, (*keys, name), depth + 1)
        return merged | own

    def _check(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        self._characters += len(node.value)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise YamlFault(node, f"with its aliases written out, the file is over the limit of {limit}.")
        if depth > MAX_DEPTH:
            raise YamlFault(node, f"aliases nest deeper than the limit of {MAX_DEPTH}.")
        if not node.tag.startswith(_TAG) or node.tag.startswith(_TAG + "python"):
            raise YamlFault(node, "tags such as `!name` are not supported. Quote text that begins with `!`.")


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise YamlFault(node, "a key must be plain text.")
    # What a word processor slipped in would become part of the text unnoticed.
    if node.style is None and re.search(f"^[“”„‟‘’‚‛«»{LOOK_ALIKES}]|[{LOOK_ALIKES}]$", node.value):
        raise YamlFault(node, 'this has a curly quote or an odd space. Use straight quotes ("), or none.')
    return safe(node.value)


def _scalar(node: yaml.ScalarNode) -> Any:
    """Numbers are read as JSON reads them, and dates and times stay text."""
    text = _text(node)
    if node.style is not None:
        return text
    if node.tag == _TAG + "null":
        return None
    if node.tag == _TAG + "bool":
        return text.lower() in ("true", "yes", "on")
    for pattern, number in ((_INTEGER, int), (_DECIMAL, float)):
        if len(text) < 100 and pattern.fullmatch(text):
            return number(text)
    return text


def _separated_by_spaces(text: str) -> str:
    """YAML allows tabs between tokens and PyYAML does not, so they become spaces. Those in a value stay."""
    # An otherwise empty line becomes a comment, which ends a block of text just where its tab would.
    spaced = re.sub(r"(?m)^( *)\t(?=[\t ]*(#|$))", r"\1#", text)
    # The first line of a block of text sets its indentation, which a tab is no part of.
    spaced = re.sub(r"([|>][-+]?\n+ +\t)|\t", lambda found: found[1] or " ", spaced)
    characters, opened = list(spaced), []
    for token in yaml.scan(spaced):
        start, end = token.start_mark.index, token.end_mark.index
        indentation = text[start - token.start_mark.column : start]
        in_brackets = bool(opened) and isinstance(opened[-1], _OPENING_BRACKET)
        if "\t" in indentation and indentation.isspace() and not in_brackets and start < len(text):
            raise YamlFault(token, "this line is indented with a tab. YAML needs spaces.")
        if isinstance(token, yaml.ScalarToken):
            characters[start:end] = text[start:end]
        elif isinstance(token, _OPENING + _OPENING_BRACKET):
            opened.append(token)
        elif isinstance(token, _CLOSING):
            del opened[-1:]
        if len(opened) > MAX_DEPTH + 1:  # `compose` is recursive
            raise YamlFault(token, f"nesting is deeper than the limit of {MAX_DEPTH}.")
    return "".join(characters)
