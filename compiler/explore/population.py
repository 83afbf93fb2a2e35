"""Sampling feasible cases, bit for bit the same on every machine.

Numpy promises stable raw bits but not stable distributions, and `exp`, `log`, `interp` and matrix products
differ between processors. So the normal distribution comes from rounded tables, and sums go column by column.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from ..language.diagnostics import SpecError, spec_error
from ..language.ir import Apply, Var, variables
from ..language.vectorized import column_evaluator
from .episode import CaseField
from .mechanism import Floats, columns, scaled
from .model import CaseSpace

SIZE = 2048
"""How many cases calibrate and certify a rule."""

_ATYPICAL = 0.1
_RAREST = 500
"""At least one sample in this many must be feasible."""
_TRIAL_SAMPLES = 100 * _RAREST
_CHUNK = 16_384
_TABLE_STEPS = 1024
_NORMAL_REACH = 4.0


class Population:
    """A sample of a world's cases, and the figures that rules are sampled from."""

    def __init__(self, world: CaseSpace, entropy: int) -> None:
        self.fields = world.fields
        self.cases = sample(world, entropy, SIZE)
        self.columns = columns(self.fields, self.cases)
        self._sorted = {name: np.sort(values) for name, values in self.columns.items()}

    def quantile(self, field: CaseField, share: float) -> float:
        return float(self._sorted[field.name][int(share * (SIZE - 1))])

    def spread(self, field: CaseField) -> float:
        """How much of the scale from -1 to 1 the middle nine tenths of the cases cover."""
        low, high = (scaled(field, self.quantile(field, share)) for share in (0.05, 0.95))
        return float(high - low)

    def scrambled(self, name: str) -> Floats:
        """The cases, each with one field's value taken from another case."""
        cases = self.cases.copy(order="F")
        columns(self.fields, cases)[name][:] = np.roll(self.columns[name], 1)
        return cases


def sample(world: CaseSpace, entropy: int, size: int) -> Floats:
    """Feasible cases, a row each. Raises `SpecError` if the requirements leave too few."""
    bits = np.random.PCG64(entropy)
    kept: list[Floats] = []
    found = sampled = 0
    while found < size:
        wanted = (size - found) * (sampled + 1) // (found + 1)
        cases, met = _candidates(world, bits, min(wanted + wanted // 4 + 16, _CHUNK))
        kept.append(cases.T[:, met.all(axis=0)])
        found, sampled = found + kept[-1].shape[1], sampled + len(cases)
        # Half of what `check_feasible` asks, so that a scenario which passed it does not fail here by chance.
        if sampled >= _TRIAL_SAMPLES and 2 * _RAREST * found < sampled:
            raise _infeasible(world, met)
    return np.asfortranarray(np.concatenate(kept, axis=1)[:, :size].T)


def check_feasible(world: CaseSpace) -> None:
    """Raise `SpecError` if too few samples meet the requirements."""
    bits = np.random.PCG64(0)
    if _candidates(world, bits, SIZE)[1].all(axis=0).sum() * _RAREST < _TRIAL_SAMPLES:
        _, met = _candidates(world, bits, _TRIAL_SAMPLES)
        if met.all(axis=0).sum() * _RAREST < _TRIAL_SAMPLES:
            raise _infeasible(world, met)


def _infeasible(world: CaseSpace, met: NDArray[np.bool_]) -> SpecError:
    passes, sampled = met.sum(axis=1), met.shape[1]
    worst = int(passes.argmin())
    constraint, span = world.requirements[worst]
    message = f"`require {constraint.text}` holds for {passes[worst]:,} of {sampled:,} sampled cases"
    if passes[worst] * _RAREST >= sampled:
        rejected = (~met[:, met[worst]]).sum(axis=1)
        rival = world.requirements[int(rejected.argmax())]
        message += (
            f", but only {met.all(axis=0).sum():,} of them meet the other requirements too; "
            f"`{rival.constraint.text}` ({rival.span}) rejects {rejected.max():,}"
        )
    hint = f"At least 1 case in {_RAREST} must be feasible. Loosen it, or move its fields' `typical` ranges."
    return spec_error("infeasible", span, message, hint)


def _candidates(world: CaseSpace, bits: np.random.PCG64, size: int) -> tuple[Floats, NDArray[np.bool_]]:
    """Cases, and for each requirement which of them meet it."""
    raw = bits.random_raw(len(world.fields) * size) >> np.uint64(11)
    shares = np.asarray(raw, dtype=float).reshape(len(world.fields), size) / 2**53
    _correlate(world, shares)
    cases = np.stack([_values(field, share) for field, share in zip(world.fields, shares, strict=True)]).T
    values = columns(world.fields, cases)
    _solve_equations(world, values, size)
    met = [column_evaluator(each.constraint.condition)(values, size) for each in world.requirements]
    return cases, np.array(met, dtype=bool).reshape(len(met), size)


def mixing(names: Sequence[str], correlations: Mapping[frozenset[str], float]) -> list[list[float]] | None:
    """The Cholesky factor of the fields' correlations, or None if no population can have them all."""
    rows: list[list[float]] = []
    for name in names:
        row: list[float] = []
        for other, above in zip(names, rows, strict=False):
            shared = math.fsum(mine * theirs for mine, theirs in zip(row, above, strict=False))
            row.append((correlations.get(frozenset((name, other)), 0.0) - shared) / above[-1])
        own = 1 - math.fsum(part * part for part in row)
        if own < 1e-6:
            return None
        rows.append([*row, math.sqrt(own)])
    return rows


def completed(names: Sequence[str], stated: Mapping[frozenset[str], float]) -> dict[frozenset[str], float]:
    """The stated correlations, and for each other pair the product along the strongest chain between them.

    Two fields that both follow a third closely cannot be independent, so a pair left unstated is not 0.
    """
    known = dict(stated)
    for middle in names:
        linked = [(name, known[pair]) for name in names if (pair := frozenset((name, middle))) in known]
        for place, (first, left) in enumerate(linked):
            for second, right in linked[:place]:
                pair = frozenset((first, second))
                if pair not in stated and abs(left * right) > abs(known.get(pair, 0.0)):
                    known[pair] = left * right
    return known


def _correlate(world: CaseSpace, shares: Floats) -> None:
    """Tie the rows of uniform shares together with a Gaussian copula, in place."""
    tied = [i for i, field in enumerate(world.fields) if any(field.name in p for p in world.correlations)]
    rows = mixing([world.fields[place].name for place in tied], world.correlations)
    assert rows is not None
    quantiles, cumulative = _normal_tables()
    normals = [_look_up(quantiles, shares[place]) for place in tied]
    for place, row in zip(tied, rows, strict=True):
        mixed = np.zeros(shares.shape[1])
        for part, normal in zip(row, normals, strict=False):
            mixed += part * normal
        shares[place] = _look_up(cumulative, (mixed + _NORMAL_REACH) / (2 * _NORMAL_REACH))


@cache
def _normal_tables() -> tuple[Floats, Floats]:
    normal, steps = NormalDist(), [step / _TABLE_STEPS for step in range(_TABLE_STEPS + 1)]
    quantiles = [-_NORMAL_REACH, *map(normal.inv_cdf, steps[1:-1]), _NORMAL_REACH]
    cumulative = [normal.cdf((2 * step - 1) * _NORMAL_REACH) for step in steps]
    return np.round(quantiles, 6), np.round(cumulative, 6)


def _look_up(table: Floats, shares: Floats) -> Floats:
    position = np.clip(shares, 0, 1 - 1e-9) * _TABLE_STEPS
    step = position.astype(np.intp)
    return table[step] + (position - step) * np.diff(table)[step]


def _values(field: CaseField, shares: Floats) -> Floats:
    """Even within `typical`, and thinning out towards the ends of the field's range."""
    first, last = field.typical or (field.low, field.high)
    sides = (first > field.low) + (last < field.high)
    below, above = (_ATYPICAL / sides if room else 0.0 for room in (first > field.low, last < field.high))
    # Each value owns the half step on both sides of it, so the ends of a range are as likely as its middle.
    half = 0.5 if field.type == "integer" else 0.005
    values = first - half + (last - first + 2 * half) * np.clip((shares - below) / (1 - below - above), 0, 1)
    if below:
        values -= (first - field.low) * np.square(np.maximum(1 - shares / below, 0))
    if above:
        values += (field.high - last) * np.square(np.maximum(1 - (1 - shares) / above, 0))
    return _on_grid(field, values)


def _on_grid(field: CaseField, values: Floats) -> Floats:
    # Adding zero turns -0.0 into 0.0.
    return np.clip(np.round(values, 0 if field.type == "integer" else 2), field.low, field.high) + 0.0


def _solve_equations(world: CaseSpace, values: dict[str, Floats], size: int) -> None:
    """Random values seldom meet `a + b == c`, so one field is worked out from the others, in place."""
    settled: list[str] = []
    for constraint, _ in world.requirements:
        if not (isinstance(equation := constraint.condition, Apply) and equation.operator == "=="):
            continue
        names = [name for name in variables(equation) if name in values]
        alone = [side.name for side in equation.arguments if isinstance(side, Var)]
        unknown = next((name for name in (*alone, *names[::-1]) if name not in settled), None)
        settled += names
        if unknown is None:
            continue
        field, sides = world.field(unknown), [column_evaluator(side) for side in equation.arguments]
        ends = [{**values, unknown: np.full(size, end)} for end in (field.low, field.high)]
        with np.errstate(all="ignore"):
            at_low, at_high = (np.subtract(*(side(end, size) for side in sides), dtype=float) for end in ends)
            root = field.low + (field.high - field.low) * at_low / (at_low - at_high)
            values[unknown][:] = np.where(np.isfinite(root), _on_grid(field, root), values[unknown])
