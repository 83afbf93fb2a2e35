"""How a row reads as a page, and how texts are matched. The certificate and the runtime share these."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence

from .episode import Fact, Library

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
