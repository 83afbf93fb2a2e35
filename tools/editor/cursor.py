"""Where in a spec's outline an offset is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lark import Token

from ...compiler.language.postlexer import KEYWORDS
from .outline import CLOSERS, OPENERS, OutlineNode, code_tokens, end_of, outline, start_of

_PLACEHOLDER = "_"
_HOLE_MARKS = re.compile(r'\\.|[{}"]', re.DOTALL)


@dataclass(frozen=True)
class EditorCursor:
    """A word of a statement, or a string outside its holes.

    Attributes:
        part: The part of the statement that the word is in, as `OutlineNode.parts` names them.
        before: The tokens of that part in front of the word. A string gives those of its hole.
        after: The tokens of the statement behind it.
    """

    statement: OutlineNode
    part: str
    word: Token
    before: Sequence[Token]
    after: Sequence[Token]

    @property
    def file(self) -> OutlineNode:
        return [*self.statement.ancestors()][-1]

    @property
    def previous(self) -> str:
        return str(self.before[-1]) if self.before else ""

    @property
    def follows_an_operand(self) -> bool:
        """Whether only an operator or a keyword could come here."""
        if not self.before:
            return False
        last = self.before[-1]
        return last in CLOSERS or (last.type in ("NAME", "NUMBER", "STRING") and last not in KEYWORDS)

    def open_brackets(self) -> list[int]:
        """The positions in `before` of the brackets that the word is inside, from the outermost."""
        opened: list[int] = []
        for position, token in enumerate(self.before):
            if token in OPENERS:
                opened.append(position)
            elif token in CLOSERS and opened:
                opened.pop()
        return opened


def word_at(path: Path, text: str, offset: int) -> EditorCursor | None:
    """The word or the string that touches an offset. None in a comment, a number or a gap."""
    for statement in outline(path, text).descendants():
        position = _touching(statement.head, offset)
        if position is None:
            continue
        head, parts = statement.head, statement.parts
        word, after = head[position], head[position + 1 :]
        before = [head[index] for index in range(position) if parts[index] == parts[position]]
        if word.type == "STRING" and (hole := _hole_at(word, offset)) is not None:
            inside = _touching(hole, offset)
            if inside is None or hole[inside].type != "NAME":
                return None
            word, before, after = hole[inside], [*before, *hole[:inside]], [*hole[inside + 1 :], *after]
        return EditorCursor(statement, parts[position], word, before, after)
    return None


def word_being_typed(path: Path, text: str, offset: int) -> EditorCursor | None:
    """As `word_at`, with a placeholder put at the offset, so that there is a word even if none is begun."""
    return word_at(path, text[:offset] + _PLACEHOLDER + text[offset:], offset + len(_PLACEHOLDER))


def _touching(tokens: Sequence[Token], offset: int) -> int | None:
    for position, token in enumerate(tokens):
        if token.type in ("NAME", "STRING") and start_of(token) <= offset <= end_of(token):
            return position
    return None


def _hole_at(string: Token, offset: int) -> list[Token] | None:
    """The tokens of a string from the hole that an offset is in. None if the offset is in plain text."""
    start = start_of(string)
    opened: list[re.Match[str]] = []
    for mark in _HOLE_MARKS.finditer(string, 0, offset - start):
        innermost = opened[-1][0] if opened else ""
        if (innermost, mark[0]) in (("{", "}"), ('"', '"')):
            opened.pop()
        elif mark[0] == "{" or (mark[0] == '"' and innermost == "{"):
            opened.append(mark)
    if not opened or opened[-1][0] != "{":
        return None
    # What follows an inner hole is lexed too, since it may declare the variable of a comprehension.
    brace = opened[-1].start()
    rest = string[brace:] if len(opened) == 1 else string[brace:].replace('"', " ")
    return list(code_tokens(rest, start + brace))
