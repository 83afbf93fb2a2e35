"""What the literal judge knows of wording: units, currencies, inflections, and what a sentence is.

The judge itself only matches words and values. So a pitch is first rewritten in the terms of its sheet:
against "costs 1299 euros" and "holds 1200 ml", "Priced at €1299, with 1.2 litres" becomes
"price at 1299 euro, with 1200 ml".
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from ...replies.numbers import plain_value


class _Unit(NamedTuple):
    name: str
    dimension: str
    size: Decimal


# For each dimension, its units: their size, and their spellings in the singular. The first is the one kept.
_DIMENSIONS = {
    "volume": {"1": "ml millilitre milliliter", "10": "cl centilitre centiliter", "1000": "litre liter l"},
    "length": {
        "1": "mm millimetre millimeter",
        "10": "cm centimetre centimeter",
        "1000": "metre meter m",
        "1000000": "km kilometre kilometer",
    },
    "mass": {"1": "gram g", "1000": "kg kilogram kilo", "1000000": "tonne"},
    "time": {"1": "second sec s", "60": "minute min", "3600": "hour hr h", "86400": "day", "604800": "week"},
    "calendar": {"1": "month", "12": "year yr"},
    "power": {"1": "watt w", "1000": "kw kilowatt"},
    "energy": {"1": "wh", "1000": "kwh"},
    "data": {"1": "mb megabyte", "1000": "gb gigabyte", "1000000": "tb terabyte"},
    "loudness": {"1": "decibel db"},
    "share": {"1": "percent %"},
    "euro": {"1": "euro eur €"},
    "dollar": {"1": "dollar usd $"},
    "pound": {"1": "pound gbp £"},
    "yen": {"1": "yen jpy ¥"},
}
_UNITS = {
    spelling: _Unit(spellings.split()[0], dimension, Decimal(size))
    for dimension, units in _DIMENSIONS.items()
    for size, spellings in units.items()
    for spelling in spellings.split()
}
_NUMERAL = r"\d+(?:[.,]\d+)*"
_CURRENCY_FIRST = re.compile(rf"([€$£¥]|\b(?:eur|usd|gbp|jpy)) ?({_NUMERAL})")
_QUANTITY = re.compile(rf"({_NUMERAL})[ -]?([€$£¥%]|[a-z]+)")
_WORD = re.compile(r"[^\W\d_]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s)$")
_SENTENCE_END = re.compile(r"[.!?](?!\d)|[;\n•|]")
_CLAUSE_END = re.compile(r"[,:](?!\d)| [-–—/] ")
_FEWEST_WORDS = 3
"""In a clause, on average."""


class _Quantity(NamedTuple):
    value: Decimal
    unit: _Unit

    def to(self, unit: _Unit) -> _Quantity:
        return _Quantity((self.value * self.unit.size / unit.size).normalize(), unit)

    def __str__(self) -> str:
        return f"{self.value:f} {self.unit.name}"


def with_standard_units(text: str, sheet: Sequence[str] = ()) -> str:
    """A text with one spelling for each unit, and its quantities in the units of the `sheet`'s phrases."""
    found = (_quantity(match) for phrase in sheet for match in _QUANTITY.finditer(_plain(phrase)))
    stated = [quantity for quantity in found if quantity]

    def rewrite(match: re.Match[str]) -> str:
        quantity = _quantity(match)
        return str(_converted(quantity, stated)) if quantity else match[0]

    return _QUANTITY.sub(rewrite, _plain(text))


def with_words_of(text: str, sheet: Iterable[str]) -> str:
    """A text whose words are inflected as they are in the `sheet`, where that has them."""
    words = [word for phrase in sheet for word in _WORD.findall(phrase.casefold())]
    by_stem = {_ENDING.sub("", word): word for word in words}

    def rewrite(match: re.Match[str]) -> str:
        return match[0] if match[0] in words else by_stem.get(_ENDING.sub("", match[0]), match[0])

    return _WORD.sub(rewrite, text)


def is_fragments(pitch: str, sheet: Sequence[str]) -> bool:
    """Whether most of a pitch is not in sentences. It takes no grammar, so it holds in other languages too.

    A fragment is bare phrases of the sheet with not a word to join them, or a run of very short clauses.
    """
    phrases = sorted((phrase.rstrip(".") for phrase in sheet if phrase.strip(". ")), key=len, reverse=True)
    in_fragments = 0
    for sentence in _SENTENCE_END.split(pitch):
        own = sentence
        for phrase in phrases:
            own = own.replace(phrase, " … ")
        clauses = [clause for clause in _CLAUSE_END.split(own) if clause.strip()]
        has_own_words = any(word != "and" for word in _WORD.findall(own))
        is_terse = own == sentence or len(clauses) > 1
        words = _word_count(sentence)
        if not has_own_words or (is_terse and words < _FEWEST_WORDS * len(clauses)):
            in_fragments += words
    return 2 * in_fragments > _word_count(pitch)


def _word_count(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in text.split())


def _plain(text: str) -> str:
    return _CURRENCY_FIRST.sub(r"\2 \1", unicodedata.normalize("NFKC", text).casefold())


def _quantity(match: re.Match[str]) -> _Quantity | None:
    value, unit = plain_value(match[1]), _UNITS.get(match[2]) or _UNITS.get(match[2].removesuffix("s"))
    if value is None or unit is None or match[2] == "ms":  # which is no plural of `m`
        return None
    return _Quantity(value, unit)


def _converted(quantity: _Quantity, stated: Sequence[_Quantity]) -> _Quantity:
    """In the unit of the stated quantity that it equals, or else of one that it could be meant for."""
    pairs = [(quantity.to(s.unit), s) for s in stated if s.unit.dimension == quantity.unit.dimension]
    equal = [converted for converted, other in pairs if converted.value == other.value]
    if equal or any(other.unit == quantity.unit for other in stated):
        return next(iter(equal), quantity)
    for converted, other in pairs:
        is_near = other.value / 10 <= converted.value <= other.value * 10
        if is_near or quantity.value == other.value:  # the right number with the wrong unit is untrue
            return converted
    return quantity
