"""Designing probes. One that is out of range or breaks a constraint voids its whole call."""

from __future__ import annotations

import random
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ....compiler.explore.episode import CaseField, Constraint
from ....compiler.explore.expressions import numeric_term
from ....compiler.explore.model import CaseRequirement, CaseSpace
from ....compiler.explore.population import sample
from ....compiler.language import syntax
from ....compiler.language.diagnostics import Report, SourceFile, SpecError
from ....compiler.language.parser import parse
from ....compiler.language.typecheck import Scope
from ....compiler.language.types import DECIMAL, FLAG, INTEGER
from ....eventlog.explore.records import ExploreBriefing, FieldInfo
from .belief import Row, RuleBelief

_POOL_SIZE = 128
_MAX_REPEATS = 6
_NEAR_GATE_PROBES = 4


def design_probes(
    briefing: ExploreBriefing, belief: RuleBelief, rng: random.Random, *, only_seen: bool
) -> list[Row]:
    """A round of probes, or none if nothing is known to be feasible.

    Some repeat earlier ones. If the rule has changed they show it, and tell as much about it as any other.
    With `only_seen`, no new cases are made up, since they might be refused.
    """
    budget, seen, probed = briefing.probes, belief.seen, belief.probed
    # Once the rule is known, a change is all that is left to find.
    wanted_repeats = budget // 2 if belief.settled else (budget + 3) // 5
    if briefing.feedback and briefing.feedback.noise:  # Then a repeat proves no more than a new case does.
        wanted_repeats = 0
    repeats = rng.sample(list(probed), min(len(probed), wanted_repeats, _MAX_REPEATS))
    pool: list[Row] = []
    if not (only_seen and seen):
        pool = _sampled(briefing, rng) or _interpolated(briefing.fields, seen, rng)
    pool = [row for row in pool if row not in probed]
    unprobed = [row for row in reversed(seen) if row not in probed]

    by_priority = [*repeats, *_near_gate(belief, pool)[: budget // 2], *pool, *unprobed, *probed]
    chosen = list(dict.fromkeys(by_priority))[:budget]
    if briefing.min_probes and not chosen:
        # Nothing is known yet. Most fields allow a 1 or, if that was refused, a 0.
        guess = 0.0 if only_seen else 1.0
        chosen = [tuple(field.range[0] if field.range else guess for field in briefing.fields)]
    padding = chosen[:1] * (briefing.min_probes - len(chosen))
    return chosen + padding


def _near_gate(belief: RuleBelief, pool: Sequence[Row]) -> list[Row]:
    """The cases nearest to the ends of a lexicographic gate. Only they can narrow those down."""
    hypothesis = belief.hypothesis
    if not (pool and hypothesis and hypothesis.kind == "lexicographic" and len(hypothesis.lines) > 1):
        return []
    heights = hypothesis.heights(hypothesis.inputs(belief.points(pool)))
    reached = np.arange(len(hypothesis.lines) - 1) <= hypothesis.deciders(heights)[:, None]
    gaps = [np.where(reached, np.abs(heights[:, :-1] - end), np.inf).min(axis=1) for end in hypothesis.gate]
    return [pool[row] for gap in gaps for row in np.argsort(gap)[: _NEAR_GATE_PROBES // 2]]


def _interpolated(fields: Sequence[FieldInfo], seen: Sequence[Row], rng: random.Random) -> list[Row]:
    """Points between two feasible cases are within every range, and meet every linear constraint."""
    if len(seen) < 2:
        return []
    decimals = [0 if field.type == "integer" else 2 for field in fields]
    rows = []
    for _ in range(_POOL_SIZE):
        first, second = rng.sample(seen, 2)
        share = rng.uniform(0.15, 0.5)
        values = zip(first, second, decimals, strict=True)
        rows.append(tuple(round(start + share * (end - start), digits) for start, end, digits in values))
    return rows


def _sampled(briefing: ExploreBriefing, rng: random.Random) -> list[Row]:
    """Typical cases that meet the constraints, where the briefing gives ranges and constraints."""
    space = _case_space(briefing.fields, briefing.constraints)
    if not space:
        return []
    try:
        return list(map(tuple, sample(space, rng.getrandbits(64), _POOL_SIZE).tolist()))
    except SpecError:
        # Without the correlations, which no agent is told, feasible cases can be too rare to sample.
        return []


@lru_cache(maxsize=16)
def _case_space(shown: tuple[FieldInfo, ...], constraints: tuple[str, ...]) -> CaseSpace | None:
    fields = tuple(CaseField(f.name, f.type, *f.range, f.typical, f.about, f.unit) for f in shown if f.range)
    requirements = [_requirement(statement, fields) for statement in constraints]
    return CaseSpace(fields, tuple(filter(None, requirements)), {}) if fields else None


@lru_cache(maxsize=256)
def _requirement(statement: str, fields: tuple[CaseField, ...]) -> CaseRequirement | None:
    """A briefing gives a constraint as its condition, and then perhaps its reason in brackets."""
    types = {field.name: INTEGER if field.type == "integer" else DECIMAL for field in fields}
    for end in re.finditer(r" \(|\Z", statement):
        text, report = statement[: end.start()], Report()
        with report.gathering():
            match parse(SourceFile("briefing", f"require {text}")):
                case [syntax.Require(span, condition, _)]:
                    term = numeric_term(Scope(report, types), condition, FLAG)
                    if not report:
                        return CaseRequirement(Constraint(term, text, ""), span)
    return None
