"""The statements and blocks of a spec, read from any text.

While someone types, the file seldom parses. So completion, hover and go to definition do not use the syntax
tree. They use this outline, which splits the lexer's tokens into statements and nests them by their braces,
and leaves each statement's head as a list of tokens. It guesses where the parser would give up:

- A quote that is never closed runs to the end of its line.
- A line that looks like a new statement is one, even after an open bracket or a dangling operator.
- If braces are missing, indentation tells where the blocks end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from lark import Token

from ...compiler.language.loader import FILE_FORMS
from ...compiler.language.parser import lex
from ...compiler.language.postlexer import CONTINUES_AFTER, CONTINUES_BEFORE, KEYWORDS, MAX_NESTING

OPENERS = ("(", "[")
CLOSERS = (")", "]")

_BEFORE_A_CONDITION = ("require", "if", "else")
_NAMELESS = ("set", "use", *_BEFORE_A_CONDITION)


@dataclass(eq=False)
class OutlineNode:
    """A statement, or the whole file. Its `head` is all before its block, and `body` is None without one."""

    path: Path
    text: str = field(repr=False)
    """Of the whole file."""
    head: list[Token]
    parent: OutlineNode | None = field(default=None, repr=False)
    body: list[OutlineNode] | None = field(default=None, repr=False)

    @property
    def is_attribute(self) -> bool:
        return self.head[1:2] == ["="]

    @property
    def kind(self) -> str:
        """Its first word, which for an attribute is its name."""
        return str(self.head[0]) if self.head else ""

    @property
    def name(self) -> Token | None:
        has_name = len(self.head) > 1 and self.head[1].type == "NAME" and self.kind not in _NAMELESS
        return self.head[1] if has_name else None

    @property
    def children(self) -> list[OutlineNode]:
        return self.body or []

    def ancestors(self) -> Iterator[OutlineNode]:
        """The blocks around it, from the nearest out to the file."""
        node = self.parent
        while node:
            yield node
            node = node.parent

    def descendants(self) -> Iterator[OutlineNode]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def part(self, name: str) -> list[Token]:
        """The tokens of its `parameters`, `type` or `value`."""
        return [token for token, part in zip(self.head, self.parts, strict=True) if part == name]

    @cached_property
    def parts(self) -> list[str]:
        """For each token of the head, the part that it is in. A mark between two parts is in none."""
        parts, depth = ["kind"], 0
        current = "value" if self.kind in _BEFORE_A_CONDITION else "name"
        for position, token in enumerate(self.head[1:], 1):
            is_mark = False
            if depth == 0 and current != "value":
                if token == "=" or (token == "in" and self.kind == "for"):
                    current, is_mark = "value", True
                elif token == ":":
                    current, is_mark = "type", True
                elif self.name and position == 2:
                    current = "parameters" if token == "(" else "link word"
                elif current == "link word":
                    current = "link"
            parts.append("" if is_mark else current)
            depth = max(0, depth + (token in OPENERS) - (token in CLOSERS))
        return parts[: len(self.head)]

    def written(self) -> str:
        """Its head as the file has it."""
        return self.text[start_of(self.head[0]) : end_of(self.head[-1])] if self.head else ""


def start_of(token: Token) -> int:
    return token.start_pos or 0


def end_of(token: Token) -> int:
    return token.end_pos or 0


def unquoted(token: Token) -> str:
    return token.strip('"')


@lru_cache(maxsize=64)
def outline(path: Path, text: str) -> OutlineNode:
    """The file's node. Do not change it, since it is cached."""
    return _OutlineReader(path, text).read()


def code_tokens(text: str, offset: int = 0) -> Iterator[Token]:
    """The tokens of a text that starts at `offset` in its file, less comments and with strings closed."""
    position: int | None = 0
    while position is not None:
        base, position = position, None
        for token in lex(text[base:]):
            start, end, kind = base + start_of(token), base + end_of(token), token.type
            if token == '"':
                line_end = text.find("\n", start)
                kind, end = "STRING", len(text) if line_end < 0 else line_end
                position = end
            if kind != "COMMENT":
                yield Token(kind, text[start:end], start_pos=offset + start, end_pos=offset + end)
            if position is not None:
                break


class _OutlineReader:
    def __init__(self, path: Path, text: str) -> None:
        self._text = text
        self._tokens = list(code_tokens(text))
        self._lacks_braces = sum((token == "{") - (token == "}") for token in self._tokens) > 0
        self._file = self._block = OutlineNode(path, text, [], body=[])
        self._statement: OutlineNode | None = None
        self._brackets = 0

    def read(self) -> OutlineNode:
        for position, token in enumerate(self._tokens):
            if token == "\n":
                self._end_line(self._tokens[position + 1 : position + 3])
            elif token == ";":
                self._end_statement()
            elif token == "{":
                self._open_block()
            elif token == "}":
                self._end_statement()
                self._block = self._block.parent or self._file
            else:
                self._add(token)
        return self._file

    def _add(self, token: Token) -> None:
        statement = self._statement or self._start_statement()
        statement.head.append(token)
        self._brackets = max(0, self._brackets + (token in OPENERS) - (token in CLOSERS))

    def _start_statement(self) -> OutlineNode:
        self._statement = OutlineNode(self._file.path, self._text, [], self._block)
        assert self._block.body is not None
        self._block.body.append(self._statement)
        return self._statement

    def _end_statement(self) -> None:
        self._statement, self._brackets = None, 0

    def _open_block(self) -> None:
        owner = self._statement or self._start_statement()
        self._end_statement()
        if sum(1 for _ in owner.ancestors()) <= MAX_NESTING:
            owner.body, self._block = [], owner

    def _end_line(self, ahead: Sequence[Token]) -> None:
        if not ahead or ahead[0] == "\n":
            return
        if self._statement and self._goes_on(self._statement, ahead):
            return
        self._end_statement()
        while self._lacks_braces and self._block.parent and self._is_left(self._block, ahead[0]):
            self._block = self._block.parent

    def _goes_on(self, statement: OutlineNode, ahead: Sequence[Token]) -> bool:
        first, second = ahead[0], ahead[-1]
        is_deeper = self._indent(first) > self._indent(statement.head[0])
        if second == "=":
            return self._brackets > 0 and is_deeper
        if first in CONTINUES_BEFORE:
            return True
        starts_with_a_word = first.type == "NAME" and first not in KEYWORDS
        if starts_with_a_word and (second == "{" or (second.type == "NAME" and second not in KEYWORDS)):
            return False
        if self._brackets:
            return is_deeper or first in CLOSERS
        return statement.head[-1] in CONTINUES_AFTER and is_deeper

    def _is_left(self, block: OutlineNode, first_of_line: Token) -> bool:
        if not block.head:
            return True
        if block.parent is self._file:  # Its lines may not be indented at all.
            return first_of_line in FILE_FORMS
        step = self._indent(first_of_line) - self._indent(block.head[0])
        return step < 0 or (step == 0 and first_of_line != "}")

    def _indent(self, token: Token) -> int:
        """Of the line that a token is on."""
        line = self._text[self._text.rfind("\n", 0, start_of(token)) + 1 : end_of(token)]
        return len(line) - len(line.lstrip())
