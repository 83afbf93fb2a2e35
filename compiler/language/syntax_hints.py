"""What to say about a syntax error. Habits from other languages each get their own advice.

This runs only after the parser has refused a statement, and decides nothing but the wording. The patterns
are matched against the statement's tokens, so nothing inside a string or a comment can set one off.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

from lark import Token

from .postlexer import KEYWORDS

_CONTEXT_TOKENS = 50
_LONGEST_TOKEN = 40

_STRAY_HINTS = {
    "“”„«»‘’'`": 'Text goes between straight double quotes: "like this".',
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`, or `!=` to compare.",
    "?": "Write `if … then … else …`.",
    "%": "A percent sign follows its number with no space: `50%`.",
    "$€£¥": 'Write the bare number, and give the currency as `unit = "…"`.',
    "–—−": "Write a plain `-`, or `..` for a range.",
    "…": "A range has two dots: `1..5`.",
    "≤≥≠": "Write `<=`, `>=` or `!=`.",
    "×·": "Multiply with `*`.",
    "^²³": "There are no powers. Multiply with `*`: `x * x`.",
    "\\": "A statement goes on to the next line after an operator or inside brackets.",
}

# Tried in order on the outline of the statement, which has `‸` just before the token at fault.
_HABITS = [
    (r"(^|‸)/[/*]|/‸[/*]", "A comment starts with `#`."),
    (r"\d\s*‸,\d", "Write numbers with a decimal point and no commas: `1200.5`."),
    (r"\.\.‸\.|\d\s*‸to\s", "A range has two dots: `1..5`."),
    (r"‸\.\d|\.‸\d", "Write a digit on both sides of the decimal point: `0.5`."),
    (r"‸=[<>]|=‸[<>]", "Write `<=` or `>=`."),
    (r"^\w+\s*‸==", "An attribute is set with a single `=`."),
    (
        r"^\w+\s*‸:\s*(integer|decimal|flag|choice)\b",
        "Put `field` before its name: `field age: integer(0..60)`.",
    ),
    (r"^\w+‸(\.\w+)+\s*=[^=]", "Put `set` before what is to change: `set order.status = shipped`."),
    (r"^(set\s+)?[\w.]+\s*([-+*/]‸|‸[-+*/])=", "Write the sum out: `set c.credit = c.credit + 1`."),
    (r"\*‸\*", _STRAY_HINTS["^²³"]),
    (r"^\w+\s*‸[:\d\"]", "An attribute is written `name = value`, and a declaration `kind name: type`."),
    (
        r"\bfor \w+ in .*‸,|‸for\b",
        "A comprehension beside other values needs its own brackets: `[x for x in xs]`.",
    ),
    (r"‸,", "Separate statements with `;` or a new line, and put a list in brackets: `[a, b]`."),
    (r"=.*‸\w+\s*=[^=]", "Put `;` or a new line between two attributes."),
    (r"(^require\b|=).*‸=", "Compare with `==`."),
    (r"[<>].*‸[<>]", "Comparisons do not chain. Write `a < b and b < c`."),
    (r"\bif\b(?!.*\belse\b)|‸if\b", "A choice is written `if … then … else …`, with all three parts."),
    (
        r"^(\w+\s+)?\w+\s*=\s*\w+\s+‸[^\W\d]",
        'Text goes in double quotes. A unit is an attribute: `unit = "km"`.',
    ),
    (
        r"^\w+\s+\w+‸-|^\w+\s+‸[\d\"]",
        "A name is letters, digits and `_`, starts with a letter and has no quotes.",
    ),
    (r"^\w+\s+\w+\s+\w+\s*‸\(", "A colon goes before the type: `field amount: decimal(0..100)`."),
    (r"^\w+\s+\w+\s+\w+\s*‸", "A name is one word, and a colon goes before a type: `kind name: type`."),
    (
        r"^(?!(set|param|require)\b)\w+\s+\w+\s*‸([.<>]|[=!]=)[^:]*$",
        "Put `=` between an attribute and its value: `when = o.age > 30`.",
    ),
    (r"\d‸[^\W\d]", 'Write the bare number. A unit is an attribute: `unit = "km"`.'),
    (r"^use\b", 'Name the file in quotes: `use "base.drift"`.'),
    (r"[=:+*/<>.-]\s*‸$", "Something is missing after the operator."),
    (r"\(.*‸[\w\"]|\[.*‸[\w\"]", "Separate the items with commas."),
]


def explain(token: Token, before: Sequence[Token], rest: Sequence[Token]) -> tuple[str, str]:
    """The message and hint for an unexpected token; its statement is `before` and then `rest`."""
    if token.type == "STRAY":
        shown = f"`{token}`" if token.isprintable() else f"U+{ord(token):04X}"
        name = "" if token.isascii() else f" ({unicodedata.name(token, 'unnamed').lower()})"
        hints = (hint for characters, hint in _STRAY_HINTS.items() if token in characters)
        return f"unexpected character {shown}{name}", next(hints, "Remove it, or put it inside a string.")

    ended = token.type in ("_END", "$END", "RBRACE")
    message = "this statement ends too early" if ended else f"unexpected `{token[:_LONGEST_TOKEN]}`"
    marked = _outline(before[-_CONTEXT_TOKENS:], rest[:_CONTEXT_TOKENS])
    for pattern, hint in _HABITS:
        if re.search(pattern, marked):
            return message, hint
    if token in KEYWORDS:
        return message, f"`{token}` is a keyword. If you meant it as a name, choose another."
    return message, "A statement is `name = value` or `kind name: type { … }`."


def _outline(before: Sequence[Token], rest: Sequence[Token]) -> str:
    """The tokens on one line, with every string empty and one space wherever the author left a gap."""
    tokens = [*before, *rest]
    pieces = []
    for token, following in zip_longest(tokens, tokens[1:]):
        piece = '""' if token.type == "STRING" else token[:_LONGEST_TOKEN]
        if following is not None and following.start_pos != token.end_pos:
            piece += " "
        pieces.append(piece)
    pieces.insert(len(before), "‸")
    return "".join(pieces)
