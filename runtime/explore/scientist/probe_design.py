"""Designing probes. One that is out of range or breaks a constraint voids its whole call."""

from __future__ import annotations

import random
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ....compiler.explore.check.expressions import numeric_term
from ....compiler.explore.episode import CaseField, Constraint
from ....compiler.explore.model import CaseRequirement, CaseSpace
from ....compiler.explore.population import sample
from ....compiler.language import syntax
from ....compiler.language.diagnostics import Report, SourceFile, SpecError
from ....compiler.language.parser import parse
from ....compiler.language.typecheck import Scope
from ....compiler.language.types import DECIMAL, FLAG, INTEGER
from ....eventlog.explore.records import ExploreBriefing, FieldInfo
from .belief import Row, RuleBelief

_POOL = 128
_REPEATS = 6
_AT_THE_GATE = 4


def design(
    briefing: ExploreBriefing, notebook: RuleBelief, rng: random.Random, *, careful: bool
) -> list[Row]:
    """A round of probes, or none if nothing is known to be feasible. A `careful` one has only seen cases.

    Some repeat earlier ones. If the rule has changed they show it, and tell as much about it as any other.
    """
    budget, seen, old = briefing.probes, notebook.seen, list(notebook.probed)
    repeats = rng.sample(old, min(len(old), budget // 2 if notebook.settled else (budget + 3) // 5, _REPEATS))
    unprobed = [row for row in reversed(seen) if row not in notebook.probed]
    pool = [] if careful and seen else _drawn(briefing, rng) or _blended(briefing.fields, seen, rng)
    pool = [row for row in pool if row not in notebook.probed]
    chosen = list(dict.fromkeys([*repeats, *_doubtful(notebook, pool), *pool, *unprobed, *old]))[:budget]
    if briefing.min_probes and not chosen:
        # Nothing is known yet, and most fields allow a 1 or else a 0.
        chosen = [tuple(field.range[0] if field.range else float(not careful) for field in briefing.fields)]
    return chosen + chosen[:1] * (briefing.min_probes - len(chosen))


def _doubtful(notebook: RuleBelief, pool: Sequence[Row]) -> list[Row]:
    """The cases nearest to a lexicographic gate, whose place only they can narrow down."""
    theory = notebook.theory
    if not (pool and theory and theory.kind == "lexicographic" and len(theory.lines) > 1):
        return []
    heights = theory.heights(theory.inputs(notebook.points(pool)))
    reached = np.arange(len(theory.lines) - 1) <= theory.deciders(heights)[:, None]
    gaps = [np.where(reached, np.abs(heights[:, :-1] - end), np.inf).min(axis=1) for end in theory.gate]
    return [pool[row] for gap in gaps for row in np.argsort(gap)[: _AT_THE_GATE // 2]]


def _blended(fields: Sequence[FieldInfo], seen: Sequence[Row], rng: random.Random) -> list[Row]:
    """Points between two feasible cases are within every range, and meet every linear constraint."""
    rows = []
    for _ in range(_POOL if len(seen) > 1 else 0):
        (first, second), share = rng.sample(seen, 2), rng.uniform(0.15, 0.5)
        values = zip(fields, first, second, strict=True)
        rows.append(tuple(round(a + share * (b - a), 0 if f.type == "integer" else 2) for f, a, b in values))
    return rows


def _drawn(briefing: ExploreBriefing, rng: random.Random) -> list[Row]:
    """Typical cases that meet the constraints, where the briefing gives ranges and constraints."""
    if world := _world(briefing.fields, briefing.constraints):
        try:
            return list(map(tuple, sample(world, rng.getrandbits(64), _POOL).tolist()))
        except SpecError:
            # Without the correlations, which no agent is told, feasible cases can be too rare to draw.
            pass
    return []


@lru_cache(maxsize=16)
def _world(shown: tuple[FieldInfo, ...], constraints: tuple[str, ...]) -> CaseSpace | None:
    fields = tuple(CaseField(f.name, f.type, *f.range, f.typical, f.about, f.unit) for f in shown if f.range)
    requirements = [_requirement(words, fields) for words in constraints]
    return CaseSpace(fields, tuple(filter(None, requirements)), {}) if fields else None


@lru_cache(maxsize=256)
def _requirement(words: str, fields: tuple[CaseField, ...]) -> CaseRequirement | None:
    """A briefing gives a constraint as its condition, and then perhaps its reason in brackets."""
    types = {field.name: INTEGER if field.type == "integer" else DECIMAL for field in fields}
    for end in re.finditer(r" \(|\Z", words):
        text, report = words[: end.start()], Report()
        with report.gathering():
            match parse(SourceFile("briefing", f"require {text}")):
                case [syntax.Require(span, condition, _)]:
                    term = numeric_term(Scope(report, types), condition, FLAG)
                    if not report:
                        return CaseRequirement(Constraint(term, text, ""), span)
    return None
