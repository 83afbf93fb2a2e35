"""The step between lexer and parser: keywords, the ends of statements, and brackets that don't pair."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from lark import Token

from .diagnostics import Span, spec_error

MAX_NESTING = 40

KEYWORDS = {
    "and": "AND",
    "or": "OR",
    "not": "NOT",
    "in": "IN",
    "if": "_IF",
    "then": "_THEN",
    "else": "_ELSE",
    "for": "_FOR",
}
_STATEMENT_KEYWORDS = {"require": "_REQUIRE", "set": "_SET", "use": "_USE"}
BOUNDARIES = {"_END", "LBRACE", "RBRACE"}

CLOSER = {"(": ")", "[": "]", "{": "}"}
_CONTINUES_AFTER = {"=", ",", ":", ".", "..", "+", "-", "*", "/", "==", "!=", "<", ">", "<=", ">=", *KEYWORDS}
_CONTINUES_BEFORE = {"{", "and", "or", "then", "else"}


def prepare(raw: Iterable[Token], span: Callable[[Token], Span], *, statements: bool) -> list[Token]:
    """The tokens that the parser reads. Raises at the first bracket or quote without a partner.

    Without `statements` they are one expression, where `set`, `use` and `require` are plain names.
    """
    tokens = list(_without_blank_lines(token for token in raw if token.type != "COMMENT"))
    return list(_mark_keywords(list(_join_lines(tokens, span)), statements))


def _without_blank_lines(tokens: Iterable[Token]) -> Iterator[Token]:
    """One line end for each run of them, so that a blank line or a comment cannot end a statement early."""
    previous = None
    for token in tokens:
        if not token == previous == "\n":
            yield token
        previous = token


def _join_lines(tokens: list[Token], span: Callable[[Token], Span]) -> Iterator[Token]:
    """Drop the line ends that do not end a statement."""
    opened: list[Token] = []
    previous = ""
    for position, token in enumerate(tokens):
        inside_brackets = bool(opened) and opened[-1] != "{"
        if token == "\n":
            ahead = tokens[position + 1 : position + 3]
            # `then = deny` is an attribute, and `limit =` above another attribute lacks its value.
            attribute_follows = len(ahead) == 2 and ahead[1] == "="
            continues = previous in _CONTINUES_AFTER or (bool(ahead) and ahead[0] in _CONTINUES_BEFORE)
            if inside_brackets or (continues and not attribute_follows):
                continue
        elif token.type == "UNCLOSED":
            hint = 'End it with `"`. For text of several lines, use `"""` at both ends.'
            raise spec_error("unclosed-string", span(token), "this string is never closed", hint)
        elif token == "\x1b":  # the `[` after it would be reported as never closed
            hint = "Remove it, or copy the text again without colours."
            raise spec_error("syntax", span(token), "this is a terminal's colour code", hint)
        elif inside_brackets and token.type in BOUNDARIES:
            break
        elif token in CLOSER:
            opened.append(token)
            if len(opened) > MAX_NESTING:
                message = f"brackets nest more than {MAX_NESTING} deep"
                raise spec_error("too-deep", span(token), message, "Write it in a flatter way.")
        elif token in CLOSER.values():
            if inside_brackets and CLOSER[opened[-1]] != token:
                break
            if not opened or CLOSER[opened.pop()] != token:
                hint = "Remove it, or add the bracket that it should close."
                raise spec_error("unmatched-bracket", span(token), f"this `{token}` closes nothing", hint)
        previous = str(token)
        yield token
    if opened:
        hint = f"Add the matching `{CLOSER[opened[-1]]}`."
        raise spec_error("unclosed-bracket", span(opened[-1]), f"this `{opened[-1]}` is never closed", hint)


def _mark_keywords(tokens: list[Token], statements: bool) -> Iterator[Token]:
    """Give keywords their type. Before `=` and after `.`, every word is a plain name."""
    for position, token in enumerate(tokens):
        before = tokens[position - 1] if position else None
        after = tokens[position + 1] if position + 1 < len(tokens) else None
        if token.type != "NAME" or after == "=" or before == ".":
            yield token
        elif token == "not" and after == "in":
            yield token.update("NOT_IN", "not in")
        elif token == "in" and before == "not":
            continue
        elif statements and token in _STATEMENT_KEYWORDS and (before is None or before.type in BOUNDARIES):
            yield token.update(_STATEMENT_KEYWORDS[token])
        else:
            yield token.update(KEYWORDS.get(token, "NAME"))
