"""The syntax tree of a spec that is half typed, for an editor. It reports nothing, and guesses instead.

The grammar is the parser's. Before it sees the tokens, strings and brackets are closed where indentation
suggests. It is then given whatever a statement lacks to be whole, and a token that fits nowhere is left out.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from lark import Token, Tree
from lark.exceptions import UnexpectedToken

from . import syntax
from .diagnostics import SourceFile, Span, SpecError
from .parser import SpecParser, begin, lex
from .postlexer import BOUNDARIES, CLOSER, KEYWORDS, prepare

_FILE_KINDS = ("scenario", "dataset", "use")
_ENDINGS = {*BOUNDARIES, "RPAR", "RSQB", "COMMA", "_THEN", "_ELSE", "_FOR"}
_TYPES = {")": "RPAR", "]": "RSQB", "}": "RBRACE"}
_FILLERS = ["_END", "_THEN", "_ELSE", "EQUAL", "LBRACE RBRACE", "IN", "COLON", "NAME", "STRING"]
"""What may be missing before one of the `_ENDINGS`. The first that the grammar takes is put in."""
_MAX_FILLERS = 8


class Identifier(str):
    """A name that knows where it is written.

    Checkers build their tables from the names of declarations, so each table also leads back to those.
    """

    span: Span


@lru_cache(maxsize=32)
def parse_unfinished(file: SourceFile) -> tuple[syntax.Statement, ...]:
    """The statements of any text. Each name's `id` is an `Identifier`, or empty where a name is missing."""
    # The last statement is ended too, so that it is made whole like any other.
    return _GuessingParser(Span(file, 0, len(file.text))).guess(f"{file.text}\n;", "file") or ()


class _GuessingParser(SpecParser):
    def guess(self, text: str, start: str) -> Any:
        """None if it is beyond the parser's limits."""
        try:
            tree = _feed(prepare(_balanced(text), self._span, statements=start == "file"), start)
            self._limit_depth(tree)
            return self._node(tree)
        except (SpecError, UnexpectedToken):
            return None

    def _name(self, token: Token) -> syntax.Name:
        name = Identifier(token)
        name.span = self._span(token)
        return syntax.Name(name.span, name)

    def _hole(self, piece: re.Match[str], span: Span) -> str | syntax.Expr:
        # The bracket stands where the brace does, and its partner shows where the expression must be whole.
        return _GuessingParser(span).guess(f"({piece['hole']}", "expr") or ""


def _balanced(text: str) -> Iterator[Token]:
    """The tokens of a text, with every string and bracket closed, and with no bracket that closes nothing."""
    tokens = [token for token in lex(text) if token.type not in ("COMMENT", "STRAY")]
    counts = Counter(map(str, tokens))
    lacking = {closer: counts[opener] - counts[closer] for opener, closer in CLOSER.items()}
    opened: list[tuple[str, int]] = []  # what will close each bracket, and the indentation of its statement
    indent = 1

    def close(before: Token) -> Token:
        closer, _ = opened.pop()
        lacking[closer] -= 1
        return _missing(_TYPES[closer], closer, before)

    def in_brackets() -> bool:
        return bool(opened) and opened[-1][0] != "}"

    def is_left_between(last: Token, first_of_line: Token) -> bool:
        closer, own_indent = opened[-1]
        if lacking[closer] <= 0:
            return False
        if closer == "}" and len(opened) == 1:  # A scenario's lines may not be indented at all.
            return first_of_line in _FILE_KINDS
        are_names = all(each.type == "NAME" and each not in KEYWORDS for each in (last, first_of_line))
        if closer != "}" and are_names:  # No expression has two in a row.
            return True
        step = (first_of_line.column or 1) - own_indent
        return step < 0 or (step == 0 and first_of_line != closer)

    end = Token("$END", "", start_pos=len(text))
    for previous, token, following in zip([end, *tokens], tokens, [*tokens[1:], end], strict=False):
        if token == "\n" and following != "\n":
            while opened and is_left_between(previous, following):
                yield close(token)
            if not in_brackets():
                indent = following.column or 1
        elif token in ("{", "}", ";"):
            while in_brackets():
                yield close(token)
        if token in CLOSER:
            opened.append((CLOSER[token], indent))
        elif token in _TYPES:
            if not opened or opened[-1][0] != token:
                lacking[token] += 1
                continue
            opened.pop()
        yield token.update("STRING", f'{token}"') if token.type == "UNCLOSED" else token
    while opened:
        yield close(end)


def _feed(tokens: list[Token], start: str) -> Tree[Token]:
    parser = begin(start)

    def takes(token: Token) -> bool:
        try:
            parser.feed_token(token)
        except UnexpectedToken:
            return False
        return True

    def fill_in(before: Token) -> bool:
        return any(all(takes(_missing(kind, "", before)) for kind in each.split()) for each in _FILLERS)

    for token in tokens:
        for _ in range(_MAX_FILLERS):
            if takes(token) or token.type not in _ENDINGS or not fill_in(token):
                break
    return parser.feed_eof()


def _missing(kind: str, text: str, before: Token) -> Token:
    return Token(kind, text, start_pos=before.start_pos, end_pos=before.start_pos)
