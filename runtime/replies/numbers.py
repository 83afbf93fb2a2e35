"""Numbers as people and models write them: `$1,234.50`, `1 234,50`, `about 12 kg`."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

MAX_DIGITS = 18

_NUMERAL = re.compile(
    r"(?P<minus>(?<![\w%])-(?:[^\w\s.,-]\s?)?)?"
    r"(?P<digits>\d{1,3}(?:[ '’_]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
    r"(?P<power>[eE][-+]?\d{1,3}(?!\d))?"
    r"(?P<scale>(?:[kKM]|bn|\s?(?:cents?|hundred|thousand|million|billion))\b)?"
)
# Tried in order. No value has three places, so a comma before three digits can only group them.
_NOTATIONS = (
    (re.compile(r"\d*\.?\d+"), "", "."),
    (re.compile(r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?"), ",", "."),
    (re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"), ".", ","),
)


class Unclear(ValueError):
    """Text holds no single, certain number. The message ends a sentence about that text."""


def read_number(text: str) -> Decimal:
    """The one number in a text, with whatever words, unit or currency around it."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    values = {_value(numeral) for numeral in _NUMERAL.finditer(text)}
    if len(values) != 1:
        raise Unclear("holds several numbers" if values else "holds no number in digits")
    return bounded(values.pop())


def bounded(value: Decimal) -> Decimal:
    """The number itself, if arithmetic on it stays exact."""
    if value.adjusted() >= MAX_DIGITS:
        raise Unclear("is too large")
    return value


def may_be_thousands(text: str) -> bool:
    """As text, 1.234 is a thousand and more in much of the world."""
    return re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) is not None


def _value(numeral: re.Match[str]) -> Decimal:
    if numeral["scale"]:
        raise Unclear(f"has `{numeral['scale'].strip()}` after its number")
    digits = numeral["digits"]
    if may_be_thousands(digits):
        raise Unclear(f"could mean {digits.replace('.', '')}, or a little over {digits.partition('.')[0]}")
    value = plain_value(re.sub(r"[ '’_]", "", digits))
    if value is None:
        raise Unclear("groups its digits in no usual way")
    if numeral["minus"]:
        value = -value
    exponent = int(numeral["power"][1:]) if numeral["power"] else 0
    return value.scaleb(exponent)


def plain_value(digits: str) -> Decimal | None:
    """The value of digits with commas and points, or None if they fit no notation."""
    for notation, group, point in _NOTATIONS:
        if notation.fullmatch(digits):
            return Decimal(digits.replace(group, "").replace(point, "."))
    return None
