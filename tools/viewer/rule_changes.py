"""What each window of a timeline changes. Clauses are paired by name, however alike their texts are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from ...runtime.core.explainer import Clause, WindowSpan

Words = list[tuple[str, bool]]
"""A line in pieces, each with whether it has just changed."""


class RuleLine(NamedTuple):
    """A clause as it reads `now`, and as it last read `before` if that was otherwise."""

    status: Literal["", "New", "Changed", "Back", "No longer"]
    title: str
    now: Words
    before: Words


class RuleSpan(NamedTuple):
    """A window, and the lines of its rule. A `partial` one leaves out those that are as before."""

    window: WindowSpan
    lines: list[RuleLine]
    partial: bool


def rule_spans(windows: Sequence[WindowSpan]) -> Iterator[RuleSpan]:
    previous: dict[str, Clause] = {}
    last_texts: dict[str, str] = {}
    for window in windows:
        clauses = {clause.name: clause for clause in window.clauses or _lines_as_clauses(window.rule)}
        kept = [name for name in clauses if name in previous]
        # The order of clauses can matter, so all are shown when it changes.
        is_reordered = kept != [name for name in previous if name in clauses]
        unchanged = [] if is_reordered else [name for name in kept if clauses[name] == previous[name]]
        lines = [
            _line(clause, previous, last_texts) for name, clause in clauses.items() if name not in unchanged
        ]
        for name, clause in previous.items():
            if name not in clauses:
                lines.append(RuleLine("No longer", clause.title, [], [(clause.text, False)]))
        yield RuleSpan(window, lines, partial=bool(unchanged))
        previous = clauses
        last_texts |= {name: clause.text for name, clause in clauses.items()}


def _lines_as_clauses(rule: str) -> list[Clause]:
    # Numbers are left out, since one new rule renumbers all that follow it.
    lines = (re.sub(r"^\d+\. ", "", line) for line in rule.splitlines() if line)
    return [Clause(line, line) for line in lines]


def _line(clause: Clause, previous: dict[str, Clause], last_texts: dict[str, str]) -> RuleLine:
    older, unmarked = last_texts.get(clause.name), [(clause.text, False)]
    if older is None:
        return RuleLine("New" if previous else "", clause.title, unmarked, [])
    is_back = clause.name not in previous
    if older == clause.text:
        return RuleLine("Back" if is_back else "", clause.title, unmarked, [])
    return RuleLine("Back" if is_back else "Changed", clause.title, *marked(clause.text, older))


def marked(text: str, older: str) -> tuple[Words, Words]:
    """Both texts, each with the words marked that the other lacks."""
    old, new = (re.split(r"(\w+(?:\.\d+)?)", each) for each in (older, text))
    now, before = [], []
    for edit, old_start, old_end, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if end > start:
            now.append(("".join(new[start:end]), edit != "equal"))
        if old_end > old_start:
            before.append(("".join(old[old_start:old_end]), edit != "equal"))
    return now, before
