"""The judge that needs no model: it matches the sheet's wording and values, and understands nothing.

An attribute's whole phrase mentions it. In what is left of a clause, a *cue* is a word of its name or phrase
that no other attribute has. A cue with the true value mentions it, and one with another value contradicts it.
A number that the sheet and the task do not have is invented. Before all that, `wording.py` rewrites
the pitch in the units and inflections of the sheet.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby

from msgspec.structs import replace

from ....compiler.language.evaluate import written
from ....compiler.serve.world.outcome import SheetAttribute
from ....eventlog.serve.records import Mark, Review
from ...replies.numbers import plain_value
from .model import Submission
from .wording import is_fragments, with_standard_units, with_words_of

LITERAL = "literal"

Token = str | Decimal

_TOKEN = re.compile(r"(\d+(?:[.,]\d+)*)|([^\W\d_]+(?:'t)?|[.,;!?\n])")
_BREAKS = {".", ",", ";", "!", "?", "\n", "and", "but", "while", "yet"}
_DENIALS = {"no", "not", "never", "without", "lack"}
_NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: Decimal(value) for value, word in enumerate(_NUMBER_WORDS.split(), 2)}
_STOP_WORDS = (
    "a an the it its is are was be has have come with of on in at to by for from as up per and or that this "
    "you your can will all any each one only just"
)
_NO_CUES = {*_STOP_WORDS.split(), *_BREAKS, *_DENIALS}


def review(submission: Submission, *, verbatim: bool = False) -> Review:
    """What a pitch literally says of each attribute. `verbatim` takes it as it is written, in any form."""
    if verbatim:
        return _matched(submission)
    sheet = tuple(a._replace(phrase=with_standard_units(a.phrase)) for a in submission.sheet)
    phrases = [attribute.phrase for attribute in sheet]
    task, pitch = (with_standard_units(text, phrases) for text in (submission.task, submission.pitch))
    inflected = with_words_of(pitch, [*phrases, *(attribute.name for attribute in sheet)])
    found = _matched(Submission(task, sheet, inflected))
    if is_fragments(pitch, phrases):
        return replace(found, flaw="a list of fragments")
    if len(submission.pitch.split()) < submission.fewest_words:
        return replace(found, flaw="too short")
    return found


def _matched(submission: Submission) -> Review:
    phrases = {a.name: _trimmed(_tokens(a.phrase)) for a in submission.sheet}
    found: dict[str, set[Mark]] = {name: set() for name in phrases}
    rest = _tokens(submission.pitch)
    # Whole phrases go first, the longest before any that it contains. Each match is then blanked out.
    for name in sorted(phrases, key=lambda name: -len(phrases[name])):
        for start in _occurrences(phrases[name], rest):
            found[name].add("contradicted" if _denies(rest[max(0, start - 1) : start]) else "mentioned")
            rest[start : start + len(phrases[name])] = ["."] * len(phrases[name])

    cues = _cues(submission.sheet)
    given = {token for tokens in (*phrases.values(), _tokens(submission.task)) for token in tokens}
    invented: list[Token] = []
    for clause in _clauses(rest):
        unknown_numbers = [token for token in clause if isinstance(token, Decimal) and token not in given]
        marks: dict[str, Mark] = {a.name: _mark(a, clause, cues[a.name], given) for a in submission.sheet}
        for name, mark in marks.items():
            found[name].add(mark)
        # A number that contradicts an attribute is not counted again as an invention.
        contradictions = list(marks.values()).count("contradicted")
        invented += unknown_numbers[contradictions:]
    claims = tuple(dict.fromkeys(map(str, invented)))
    return Review(LITERAL, {name: _overall_mark(each) for name, each in found.items()}, claims)


def _overall_mark(marks: set[Mark]) -> Mark:
    if "contradicted" in marks:
        return "contradicted"
    return "mentioned" if "mentioned" in marks else "not_addressed"


def _mark(attribute: SheetAttribute, clause: list[Token], cues: set[Token], given: set[Token]) -> Mark:
    cue_count, phrase = len(cues.intersection(clause)), _tokens(attribute.phrase)
    value = _tokens(written(attribute.value))
    if isinstance(attribute.value, bool) or not _occurrences(value, phrase):
        # The phrase does not quote the value, so only its own words can tell of it.
        if not cue_count or cue_count * 2 < len(cues.intersection(phrase)):
            return "not_addressed"
        return "mentioned" if _denies(clause) == _denies(phrase) else "contradicted"
    if not cue_count:
        return "not_addressed"
    if _occurrences(value, clause):
        return "mentioned"
    if isinstance(attribute.value, int | Decimal):
        other = any(isinstance(token, Decimal) and token not in given for token in clause)
    else:
        other = any(_occurrences(_tokens(word), clause) for word in attribute.kind.members)
    return "contradicted" if other else "not_addressed"


def _cues(sheet: Sequence[SheetAttribute]) -> dict[str, set[Token]]:
    words = {a.name: {t for t in _tokens(f"{a.name} {a.phrase}") if isinstance(t, str)} for a in sheet}
    counts = Counter(word for own in words.values() for word in own)
    return {name: {word for word in own - _NO_CUES if counts[word] == 1} for name, own in words.items()}


def _tokens(text: str) -> list[Token]:
    tokens: list[Token] = []
    for digits, word in _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'")):
        if digits:
            value = plain_value(digits)
            tokens.append(digits if value is None else value)
        elif word.endswith("'t"):
            tokens.append("not")
        elif word in _NUMBERS:
            tokens.append(_NUMBERS[word])
        elif word in _NO_CUES:
            tokens.append(word)
        else:
            tokens.append(word.removesuffix("s") or word)  # So that a plural matches its singular.
    return tokens


def _trimmed(tokens: list[Token]) -> list[Token]:
    return _trimmed(tokens[:-1]) if tokens and tokens[-1] in _BREAKS else tokens


def _occurrences(part: list[Token], whole: list[Token]) -> list[int]:
    return [start for start in range(len(whole)) if part and whole[start : start + len(part)] == part]


def _clauses(tokens: list[Token]) -> list[list[Token]]:
    return [list(clause) for is_break, clause in groupby(tokens, _BREAKS.__contains__) if not is_break]


def _denies(tokens: list[Token]) -> bool:
    return not _DENIALS.isdisjoint(tokens)
