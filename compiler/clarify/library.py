"""How a row reads as a page, and the closed questions that tell pages apart.

The certificate and the runtime share these, so what is certified can be played.
"""

from __future__ import annotations

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from .episode import Fact, FieldKind, Library

RESULTS = 5
"""How many pages one search returns."""

# Chinese and Japanese put no spaces between words, so each character counts as one.
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff])")
_SILENT = re.compile(r"(?<=\w)['’](?=\w)|(?<=\d),(?=\d{3}(?!\d))")
# `C++` is not `C`, and `-5` and `1.5` are not `5` and `1 5`.
_SEPARATOR = re.compile(r"(?<=\d)\.(?!\d)|(?<!\d)\.|(?<=\w)-|-(?!\d)|[^\w.#-]")


def words(text: str) -> str:
    """A text without case, punctuation or spacing: its words, with one space between them."""
    folded = _SILENT.sub("", unicodedata.normalize("NFKC", text).casefold())
    spaced = _UNSPACED.sub(r" \1 ", folded).replace("_", " ")
    return " ".join(_SEPARATOR.sub(_unless_meaningful, spaced).split())


def _unless_meaningful(match: re.Match[str]) -> str:
    """Marks belong to their letters, and symbols such as `+` and `$` say something."""
    category = unicodedata.category(match[0])
    return match[0] if category[0] == "M" or category in ("Sm", "Sc", "So") else " "


def mentions(haystack: str, needle: str) -> bool:
    """Whether some `words` appear, whole and in sequence, among other `words`."""
    return not needle or f" {needle} " in f" {haystack} "


def page_text(facts: Mapping[str, Fact]) -> str:
    """A line for each field, such as `is 12 km long (length: 12)`."""
    return "\n".join(f"{fact.phrase} ({name}: {fact.value})" for name, fact in facts.items())


def read_page(text: str, fields: Sequence[str]) -> dict[str, Fact] | None:
    """The facts of a `page_text`, or None for any other text."""
    lines, facts = text.split("\n"), {}
    if len(lines) != len(fields):
        return None
    for name, line in zip(fields, lines, strict=True):
        phrase, found, value = line.removesuffix(")").rpartition(f" ({name}: ")
        if not found:
            return None
        facts[name] = Fact(value, phrase)
    return facts


def lookalikes(library: Library, clues: Mapping[str, str]) -> list[int]:
    """The pages that fit all clues."""
    return [page for page in range(len(library.titles)) if fits(library.facts(page), clues)]


def fits(facts: Mapping[str, Fact], clues: Mapping[str, str]) -> bool:
    return all(facts[name].phrase == phrase for name, phrase in clues.items())


Values = Mapping[str, str]
"""A row's value of each field, as it is written."""

COMPARISONS = {
    "==": "equal to",
    "!=": "other than",
    "<": "less than",
    "<=": "at most",
    ">": "more than",
    ">=": "at least",
    "contains": "inclusive of",
}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_NUMBER = re.compile(r"\s*([-+]?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)[^0-9]*")
_SENTENCE = re.compile(rf"Is its (\w+) ({'|'.join(COMPARISONS.values())}) (.*)\?")


class Question(NamedTuple):
    field: str
    comparison: str
    value: str

    def __str__(self) -> str:
        return f"Is its {self.field} {COMPARISONS[self.comparison]} {self.value}?"

    @classmethod
    def read(cls, sentence: str) -> Question | None:
        """The question whose `str` this is, if there is one."""
        match = _SENTENCE.fullmatch(sentence)
        if not match:
            return None
        return cls(match[1], next(sign for sign, said in COMPARISONS.items() if said == match[2]), match[3])

    def problem(self, kind: FieldKind) -> str | None:
        """Why it cannot be asked of a field of this kind."""
        if kind != "number":
            return (
                f"`{self.field}` is not a number, so it has no order." if self.comparison in ORDERS else None
            )
        if self.comparison == "contains":
            return f"`{self.field}` is a number, so it contains nothing."
        return None if number(self.value) is not None else f"Compare `{self.field}` with one plain number."

    def names_one_of(self, texts: Iterable[str]) -> bool:
        """Whether its value is one of these, or for `contains` a part of one."""
        positive = self._replace(comparison="==") if self.comparison == "!=" else self
        return any(positive.holds({self.field: text}, "text") for text in texts)

    def holds(self, values: Values, kind: FieldKind) -> bool:
        """The answer for one row. The question must have no `problem`."""
        own = values[self.field]
        if self.comparison == "contains":
            return mentions(words(own), words(self.value))
        read = number if kind == "number" else words
        compare = {"==": operator.eq, "!=": operator.ne, **ORDERS}[self.comparison]
        return bool(compare(read(own), read(self.value)))


def number(text: str) -> Decimal | None:
    """The number in `1200`, `1,200.5` or `12 km`."""
    match = _NUMBER.fullmatch(text)
    return Decimal(match[1].replace(",", "")) if match else None


def most_telling(rows: Sequence[Values], kinds: Mapping[str, FieldKind]) -> Question | None:
    """The question that splits some rows most evenly. None if no question splits them.

    It does not depend on the order of the rows, so the certificate and an agent arrive at the same one.
    """
    splits = [
        (abs(2 * yes - len(rows)), question) for question, yes in _splits(rows, kinds) if yes < len(rows)
    ]
    return min(splits)[1] if splits else None


def _splits(rows: Sequence[Values], kinds: Mapping[str, FieldKind]) -> Iterator[tuple[Question, int]]:
    """Each question worth asking, with the number of rows for which it holds."""
    for field, kind in kinds.items():
        counts = Counter(row[field] for row in rows)
        if kind == "number":
            ordered = sorted(counts, key=Decimal)
            for value, at_most in zip(ordered, accumulate(counts[each] for each in ordered), strict=True):
                yield Question(field, "<=", value), at_most
        else:
            alike = Counter(map(words, counts.elements()))
            yield from ((Question(field, "==", value), alike[words(value)]) for value in counts)


def asks_needed(rows: Sequence[Values], kinds: Mapping[str, FieldKind]) -> int | None:
    """The most asks that `most_telling` takes to single out a row. None if two cannot be told apart."""
    if len(rows) == 1:
        return 0
    question = most_telling(rows, kinds)
    if question is None:
        return None
    worst = 0
    for answer in (True, False):
        left = [row for row in rows if question.holds(row, kinds[question.field]) == answer]
        further = asks_needed(left, kinds)
        if further is None:
            return None
        worst = max(worst, further)
    return 1 + worst
