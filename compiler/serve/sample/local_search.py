"""Makes constraints true of freshly sampled rows, by changing the cells that they read.

Rejection sampling alone would take too long to find a task just under a limit, in a rare category, that no
earlier rule blocks. So constraints are taken one at a time. Each is evaluated while its reads are recorded,
and the cells that it read are sampled again or, if they are numbers, moved past their threshold. Once met, a
constraint is *held*: a later move that breaks it is undone. The search is greedy and never releases an
earlier constraint for a later one, so callers force the most important first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial

from ...language.evaluate import Values
from ...tables.catalog import Domain, Numbers, OneOf, Reference, TablePlan, Weighted
from ...tables.rows import Row, Rows
from ...tables.sample import RowSampler, Unmet
from ...tables.schema import Cell
from ..world.labeling import ORDERINGS, Number
from .constraints import Atom, TaskConstraint, exclude_each_other

CellRef = tuple[str, str]
"""A row's id and a field."""

_ROUNDS = 4
_RESAMPLES = 25
_PICKS = 6
_SHARED_RESAMPLES = 40
# How far past a threshold a number is put: the least and the most, as shares of its field's range.
_NEAR = (0.01, 0.12)
_CLOSEST = (0.0, 0.003)


class LocalSearch:
    """The search over one candidate's rows.

    `values` are the variables that constraints read. The rows whose ids are in `constrained` must go on
    meeting the `require` lines of their tables.
    """

    def __init__(
        self, row_sampler: RowSampler, rows: Rows, values: Values, constrained: Iterable[str]
    ) -> None:
        self.values = values
        self.moves = 0
        self._row_sampler, self._rows, self._stream = row_sampler, rows, row_sampler.stream
        self._held: list[TaskConstraint] = []
        self._obstacle: TaskConstraint | None = None
        """The held constraint that last forbade a move."""
        self._constrained_rows = [Row(rows, id) for id in constrained if self._plan_of(id).requirements]
        self._requirement_cells: set[CellRef] | None = None

    def force(self, constraint: TaskConstraint) -> bool:
        """Meet a constraint and hold it. If that fails, the earlier ones are still met and held."""
        if constraint in self._held:  # Policies often agree on a rule, and then give the same constraint.
            return True
        held_before = len(self._held)
        met = constraint.met(self.values) or self._search(constraint)
        # A junction holds its parts while it is searched. From here on only the whole matters.
        del self._held[held_before:]
        if met:
            self._held.append(constraint)
        return met

    def visit(self, constraint: TaskConstraint) -> None:
        """Meet a constraint if it can be met, but do not hold it."""
        held_before = len(self._held)
        self.force(constraint)
        del self._held[held_before:]

    def approach(self, limit: Atom, *, closest: bool = False) -> None:
        """Bring a comparison that is met near its threshold. `closest` is nearer than other tasks get."""
        refs = self._cells_read(limit)
        numeric = [ref for ref in refs if isinstance(self._domain(ref), Numbers)]
        offset_range = _CLOSEST if closest else _NEAR
        moved = any(self._cross_threshold(limit, ref, offset_range) for ref in numeric)
        if moved or not closest:
            return

        # No number could be bisected, so the nearest of some random values must do.
        def distance() -> Number:
            if not limit.met(self.values):
                return Decimal("Infinity")
            return 1 + abs(limit.margin(self.values) or 0)

        for ref in refs:
            self._resample(ref, distance, distance())

    def _search(self, constraint: TaskConstraint) -> bool:
        if any(map(partial(exclude_each_other, constraint), self._held)):
            return False
        if isinstance(constraint, Atom):
            return self._search_atom(constraint)
        parts = constraint.constraints
        if constraint.every:
            return all(map(self.force, parts))
        return any(map(self.force, self._stream.sample(parts, len(parts))))

    def _search_atom(self, atom: Atom) -> bool:
        """Change each cell that the atom reads, in rounds, for as long as that narrows the gap."""
        gap = atom.gap(self.values)
        for _ in range(_ROUNDS):
            gap_before = gap
            for ref in self._cells_read(atom):
                numeric = isinstance(self._domain(ref), Numbers) and atom.margin(self.values) is not None
                if numeric and self._cross_threshold(atom, ref, _NEAR):
                    return True
                gap = self._resample(ref, partial(atom.gap, self.values), gap, few=numeric)
                if not gap:
                    return True
            if gap >= gap_before:
                break
        return False

    def _plan_of(self, id: str) -> TablePlan:
        return self._row_sampler.plans[self._rows.own[id].table]

    def _domain(self, ref: CellRef) -> Domain:
        id, field = ref
        return self._plan_of(id).domains[field]

    def _cells_read(self, atom: Atom) -> list[CellRef]:
        """The cells that a test reads and that may change, in random order."""
        rows = self._rows
        with rows.watching() as reads:
            atom.met(self.values)
        refs = [ref for ref in dict.fromkeys(reads) if self._row_sampler.varies(rows, *ref)]
        if len(refs) < 2:
            return refs
        self._stream.shuffle(refs)
        # A `one_of` cell goes last: another row changes all that is read through it, and seldom helps.
        return sorted(refs, key=lambda ref: isinstance(self._domain(ref), OneOf))

    def _try_move(self, ref: CellRef, cell: Cell, better: Callable[[], bool]) -> bool:
        """Write a cell, and undo that unless the result is `better` and meets every held constraint."""
        rows, record = self._rows, self._rows.own[ref[0]]
        self.moves += 1
        affects_requirements = ref in self._cells_read_by_requirements()
        rows.write(*ref, cell)
        # Most moves fail at once, so the rows' own requirements, which cost more, are looked at last.
        if better() and self._held_are_met() and (not affects_requirements or self._try_repair(better)):
            return True
        rows.own[ref[0]] = record
        return False

    def _try_repair(self, better: Callable[[], bool]) -> bool:
        """Pick the `one_of` cells that a move spoiled again. That is undone unless the move is still good."""
        rows = self._rows
        before = dict(rows.own)
        is_valid = False
        with rows.watching() as reads, suppress(Unmet):
            self._row_sampler.pick_again(rows)
            is_valid = self._rows_are_valid()
        if is_valid and rows.own == before:
            self._requirement_cells = set(reads)
            return True
        if is_valid and better() and self._held_are_met():
            self._requirement_cells = None
            return True
        rows.own = before
        return False

    def _held_are_met(self) -> bool:
        # One move is much like the last, so the constraint that forbade that one is asked first.
        if self._obstacle in self._held and not self._obstacle.met(self.values):
            return False
        for constraint in self._held:
            if constraint is not self._obstacle and not constraint.met(self.values):
                self._obstacle = constraint
                return False
        return True

    def _rows_are_valid(self) -> bool:
        return not any(map(self._row_sampler.violation, self._constrained_rows))

    def _cells_read_by_requirements(self) -> set[CellRef]:
        """The cells that the rows' own requirements read. Only a move of one of these can spoil them."""
        if self._requirement_cells is None:
            with self._rows.watching() as reads:
                self._row_sampler.pick_again(self._rows)
                self._rows_are_valid()
            self._requirement_cells = set(reads)
        return self._requirement_cells

    def _resample(
        self, ref: CellRef, gap: Callable[[], Number], best: Number, *, few: bool = False
    ) -> Number:
        """Try other values for a cell, and keep each that narrows the gap from `best`. Gives what is left."""
        latest = best

        def is_narrower() -> bool:
            nonlocal latest
            latest = gap()
            return latest < best

        tried = [self._rows.own[ref[0]].cells[ref[1]]]
        for cell in self._trial_values(ref, few):
            if cell in tried:
                continue
            tried.append(cell)
            if self._try_move(ref, cell, is_narrower):
                best = latest
                if not best:
                    break
        return best

    def _trial_values(self, ref: CellRef, few: bool) -> Iterator[Cell]:
        """Values to try in a cell. With `few`, only one random value comes before the extremes."""
        domain = self._domain(ref)
        if isinstance(domain, Reference):
            ids = self._row_sampler.shared_ids[domain.table]
            yield from self._stream.sample(ids, min(_SHARED_RESAMPLES, len(ids)))
            return
        if ref[1] in self._plan_of(ref[0]).empty:
            yield None
        count = _PICKS if isinstance(domain, OneOf) else _RESAMPLES
        if few or isinstance(domain, Weighted):
            count = 1
        try:
            for _ in range(count):
                yield self._row_sampler.value(self._rows, *ref)
        except Unmet:
            return
        # The rare words and the ends of a range come last, so that they stay rare where others will do.
        if isinstance(domain, Weighted):
            yield from self._stream.sample(domain.cells, len(domain.cells))
        if isinstance(domain, Numbers):
            inset = int(domain.size * self._stream.uniform(*_NEAR))
            yield from map(domain.at, (inset, domain.size - 1 - inset, 0, domain.size - 1))

    def _cross_threshold(self, atom: Atom, ref: CellRef, offset_range: tuple[float, float]) -> bool:
        """Put a number on the wanted side of a comparison's threshold, a random offset past it."""
        domain = self._domain(ref)
        assert isinstance(domain, Numbers)
        threshold = self._find_threshold(atom, ref, domain)
        if threshold is None:
            return False
        first, direction = threshold
        room = domain.size - 1 - first if direction > 0 else first
        is_closest = offset_range == _CLOSEST

        steps = int(domain.size * self._stream.uniform(*offset_range))
        if not is_closest:
            steps += 1  # The value at the threshold itself is left to the closest tasks.
        if atom.operator in ORDERINGS:
            # Where there is little room, a random cap keeps tasks from piling up at the range's end.
            cap = self._stream.randint(room // 2, room)
            steps = min(steps, cap)
        else:
            steps = 0  # An equality is met at the threshold or nowhere.

        def move_by(steps: int) -> bool:
            cell = domain.at(first + direction * min(steps, room))
            return self._try_move(ref, cell, lambda: atom.met(self.values))

        # The closest task must leave room beyond it, even in a narrow band, for the test tasks.
        while is_closest and steps and not move_by(10 * steps):
            steps //= 2
        # Held constraints may forbid a long move and allow a shorter one.
        while not move_by(steps):
            if not steps:
                return False
            steps //= 2
        return True

    def _find_threshold(self, atom: Atom, ref: CellRef, domain: Numbers) -> tuple[int, int] | None:
        """The position of the first number on the wanted side, and the direction in which that side lies."""
        record = self._rows.own[ref[0]]

        def wanted(position: int) -> bool:
            self._rows.write(*ref, domain.at(position))
            if atom.operator in ORDERINGS:
                return atom.met(self.values)
            return (atom.margin(self.values) or 0) <= 0

        try:
            good, bad = 0, domain.size - 1
            at_low = wanted(good)
            if at_low == wanted(bad):
                # Both ends of `abs(x - y) > z` are on one side, and the current value may be on the other.
                if record.cells[ref[1]] is None:
                    return None
                bad = domain.position(record.cells[ref[1]])
                if at_low == wanted(bad):
                    return None
            if not at_low:
                good, bad = bad, good
            guesses = self._guess_threshold(atom, ref, domain, good, bad)
            while abs(good - bad) > 1:
                middle = guesses.pop() if guesses else (good + bad) // 2
                if not min(good, bad) < middle < max(good, bad):
                    continue
                if wanted(middle):
                    good = middle
                else:
                    bad = middle
            return good, good - bad
        finally:
            self._rows.own[ref[0]] = record

    def _guess_threshold(self, atom: Atom, ref: CellRef, domain: Numbers, start: int, end: int) -> list[int]:
        """The positions around the threshold if the margin is linear in the cell, as it mostly is."""
        margins = []
        for position in (start, end):
            self._rows.write(*ref, domain.at(position))
            margins.append(atom.margin(self.values))
        first, last = margins
        if first is None or last is None or first == last:
            return []
        zero = start + round((end - start) * first / (first - last))
        return [zero - 1, zero + 1, zero]
