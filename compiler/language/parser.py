"""Source text to syntax tree. After a syntax error, parsing goes on with the next statement.

A file is parsed in pieces, one for each scenario or dataset, and lark's tree of each piece is cached. So when
an editor sends a file again after a keystroke, only the piece that was edited goes through lark.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser
from lark.tree import Meta

from . import syntax, syntax_hints
from .diagnostics import Report, SourceFile, Span, SpecError, spec_error
from .postlexer import BOUNDARIES, KEYWORDS, prepare

MAX_DEPTH = 100
MAX_DIGITS = 18
_MAX_SYNTAX_ERRORS = 20

_PIECE_START = re.compile(r"^(?=(?:scenario|dataset) )", re.MULTILINE)
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "\\": "\\", "{": "{", "}": "}", "\n": ""}
_INNER_STRING = r'"(?:[^{}"]|\{[^{}"]*\})*"'
_CLOSED_HOLE = r'(?:[^{}]*|(?:[^{}"]|' + _INNER_STRING + r")*)(?=\})"
_HOLE = r"\{(?P<hole>" + _CLOSED_HOLE + r"|[^{}]*)\}?"
_STRING_PIECE = re.compile(r"\\(?P<escape>.)|" + _HOLE + r"|\}|[^\\{}]+", re.DOTALL)


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    options = {"parser": "lalr", "lexer": "basic", "propagate_positions": True}
    return Lark(grammar, start=["file", "expr", "aside"], **options)


def begin(start: str) -> InteractiveParser:
    """Lark's parser for one of the grammar's rules, to be fed with tokens."""
    return _lark().parse_interactive("", start=start)


def lex(text: str) -> Iterator[Token]:
    """The tokens of any text, comments too. `Lark.lex` would build a new lexer for each call."""
    return _lark().parse_interactive(text, start="file").lexer_thread.lex(None)


@lru_cache(maxsize=32)  # a bundled file is parsed to find a name, and again by each file that uses it
def parse(file: SourceFile) -> tuple[syntax.Statement, ...]:
    """The statements of a file. Raises `SpecError` with every syntax error that it can tell apart."""
    starts = {0, *(match.start() for match in _PIECE_START.finditer(file.text))}
    bounds = list(pairwise([*sorted(starts), len(file.text)]))
    pieces = [_piece(file.text[start:end]) for start, end in bounds]
    if not all(piece.is_closed for piece in pieces):
        # Either there is an error, or what looked like a scenario's first line is inside a block or a string.
        bounds, pieces = [(0, len(file.text))], [_piece(file.text)]
    file = replace(file, code="".join(piece.code for piece in pieces))
    report = Report()
    statements: list[syntax.Statement] = []
    for (start, end), piece in zip(bounds, pieces, strict=True):
        parser, text = SpecParser(Span(file, start, end)), file.text[start:end]
        with report.gathering():
            statements += parser.build(piece.tree) if piece.tree else parser.parse(text, "file")
    report.raise_if_any()
    return tuple(statements)


class _Piece(NamedTuple):
    """What lark makes of a stretch of text, wherever in a file it stands."""

    code: str
    is_closed: bool
    """Whether its brackets and quotes pair up."""
    tree: Tree[Token] | None = None
    """None if it has errors. To report those, it is parsed again once its place is known."""


@lru_cache(maxsize=128)
def _piece(text: str) -> _Piece:
    tokens = list(lex(text))
    code, nowhere = _without_comments(text, tokens), Span(SourceFile("", ""), 0, 0)
    try:
        return _Piece(code, True, _feed(prepare(tokens, lambda _: nowhere, statements=True), "file"))
    except SpecError:
        return _Piece(code, False)
    except UnexpectedToken:
        return _Piece(code, True)


def is_name(text: str) -> bool:
    """Whether a spec could declare something of this name."""
    first = next(lex(text), None)
    return first is not None and first.type == "NAME" and first == text and text not in KEYWORDS


def renamed(text: str, old: str, new: str) -> str:
    """A spec's text with one name replaced. Strings and comments stay as they are."""
    for token in reversed(list(lex(text))):
        if token.type == "NAME" and token == old:
            text = text[: token.start_pos] + new + text[token.end_pos :]
    return text


def _without_comments(text: str, tokens: list[Token]) -> str:
    """Spaces take the place of each comment, so that offsets still hold."""
    characters = list(text)
    for token in tokens:
        if token.type == "COMMENT":
            characters[token.start_pos : token.end_pos] = " " * len(token)
    return "".join(characters)


class SpecParser:
    """Parses one stretch of a file: all of it, or a hole in a string."""

    def __init__(self, whole: Span) -> None:
        self._whole = whole
        self._report = Report()

    def parse(self, text: str, start: str) -> Any:
        """The tree of the grammar's rule `start`."""
        tokens = prepare(lex(text), self._span, statements=start == "file")
        tree = None
        while tree is None and len(self._report) < _MAX_SYNTAX_ERRORS:
            try:
                tree = _feed(tokens, start)
            except UnexpectedToken as error:
                tokens = self._skip_statement(tokens, error.token)
                if start == "expr":
                    break
        self._report.raise_if_any()
        assert tree is not None
        return self.build(tree)

    def build(self, tree: Tree[Token]) -> Any:
        """The syntax for lark's tree, with spans in this stretch of the file."""
        self._limit_depth(tree)
        result = self._node(tree)
        self._report.raise_if_any()
        return result

    def _skip_statement(self, tokens: list[Token], bad: Token) -> list[Token]:
        """Report the statement that holds `bad`, and put a harmless one in its place."""
        at = next((i for i, token in enumerate(tokens) if token is bad), len(tokens))
        first, last = at, at
        while first > 0 and tokens[first - 1].type not in BOUNDARIES:
            first -= 1
        while last < len(tokens) and tokens[last].type not in BOUNDARIES:
            last += 1
        span = self._span(bad) if tokens else self._whole
        self._report.error("syntax", span, *syntax_hints.explain(bad, tokens[first:at], tokens[at:last]))
        stub = [Token.new_borrow_pos(kind, "_", bad) for kind in ("_END", "NAME")]
        return [*tokens[:first], *stub, *tokens[last:]]

    def _limit_depth(self, tree: Tree[Token]) -> None:
        level = [tree]
        for _ in range(MAX_DEPTH):
            level = [child for parent in level for child in parent.children if isinstance(child, Tree)]
        if level:
            message = f"this expression is more than {MAX_DEPTH} operations deep"
            hint = "Shorten the chain with a list: `sum([a, b, c])`, `any([…])` or `all([…])`."
            raise spec_error("too-deep", self._span(level[0].meta), message, hint)

    def _span(self, at: Token | Meta) -> Span:
        offset = self._whole.start
        return Span(self._whole.file, offset + (at.start_pos or 0), offset + (at.end_pos or 0))

    def _name(self, token: Token) -> syntax.Name:
        return syntax.Name(self._span(token), str(token))

    def _string(self, token: Token) -> syntax.String:
        span = self._span(token)
        quotes = 3 if token.startswith('"""') else 1
        inner = token[quotes:-quotes]
        indent = min(map(len, re.findall(r"\n([ \t]*)\S", inner)), default=0)
        start = span.start + quotes
        if quotes == 3:
            start += len(inner) - len(inner.lstrip())
            inner = inner.strip()
        parts: list[str | syntax.Expr] = []
        for piece in _STRING_PIECE.finditer(inner):
            piece_span = Span(span.file, start + piece.start(), start + piece.end())
            with self._report.gathering():
                part = self._string_part(piece, piece_span, indent)
                if isinstance(part, str) and parts and isinstance(parts[-1], str):
                    parts[-1] += part
                else:
                    parts.append(part)
        return syntax.String(span, tuple(parts))

    def _string_part(self, piece: re.Match[str], span: Span, indent: int) -> str | syntax.Expr:
        if piece["escape"] is not None:
            if piece["escape"] not in _ESCAPES:
                hint = r"The escapes are \n, \t, \", \\, \{ and \}."
                raise spec_error("bad-escape", span, f"`{piece[0]}` is not an escape", hint)
            return _ESCAPES[piece["escape"]]
        if piece["hole"] is not None:
            return self._hole(piece, span)
        if piece[0] == "}":
            raise _bad_hole(span)
        return re.sub(rf"\n[ \t]{{0,{indent}}}", "\n", piece[0])

    def _hole(self, piece: re.Match[str], span: Span) -> str | syntax.Expr:
        if not piece[0].endswith("}"):
            raise _bad_hole(Span(span.file, span.start, span.start + 1))
        if not piece["hole"].strip():
            raise _bad_hole(span)
        inside = Span(span.file, span.start + 1, span.end - 1)
        return SpecParser(inside).parse(piece["hole"], "expr")

    def _number(self, token: Token) -> syntax.Number:
        span, digits = self._span(token), token.replace("_", "")
        if sum(map(str.isdigit, digits)) > MAX_DIGITS:
            message = f"this number has more than {MAX_DIGITS} digits"
            raise spec_error("out-of-range", span, message, "Use a larger unit, or fewer decimals.")
        if digits.endswith("%"):
            return syntax.Number(span, Decimal(digits[:-1]) / 100)
        return syntax.Number(span, Decimal(digits) if "." in digits else int(digits))

    def _node(self, tree: Tree[Token] | Token | None) -> Any:
        """The syntax for a rule of the grammar, for a token, or for an optional part that is left out."""
        if tree is None:
            return None
        if isinstance(tree, Token):
            readers = {"NAME": self._name, "STRING": self._string, "NUMBER": self._number}
            return readers.get(tree.type, str)(tree)
        parts = tuple(map(self._node, tree.children))
        if tree.data in ("file", "block", "parameters"):
            return parts
        span = self._span(tree.meta)

        def keyword(word: str) -> syntax.Name:
            return syntax.Name(Span(span.file, span.start, span.start + len(word)), word)

        match tree.data, parts:
            case "literal", [literal]:
                return literal
            case "items", _:
                return syntax.ListLiteral(span, parts)
            case "call", [function, *written]:
                return syntax.Call(span, function, tuple(written))
            case "comprehension", [item, variable, _, source, condition]:
                return syntax.Comprehension(span, item, variable, source, condition)
            case "nameless", [kind, body]:
                return syntax.Declaration(span, kind, body=body)
            case "loop", [variable, _, source, body]:
                return syntax.Declaration(span, keyword("for"), variable, value=source, body=body)
            case "branch", [condition, body, otherwise]:
                if otherwise is not None:  # An `else` is the last statement of its `if`.
                    body = (*body, syntax.Declaration(span, keyword("else"), body=otherwise))
                return syntax.Declaration(span, keyword("if"), value=condition, body=body)
        # Every other rule has a node of its name, whose fields are the rule's children in order.
        return getattr(syntax, tree.data.capitalize())(span, *parts)


def _feed(tokens: list[Token], start: str) -> Tree[Token]:
    parser = begin(start)
    for token in tokens:
        parser.feed_token(token)
    return parser.feed_eof(tokens[-1] if tokens else None)


def _bad_hole(span: Span) -> SpecError:
    hint = r"A hole is `{expression}`. For a literal brace, write `\{` or `\}`."
    return spec_error("bad-hole", span, "this brace is not part of a whole hole", hint)
