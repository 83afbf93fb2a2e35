"""Makes conditions come true of freshly drawn rows, by changing the cells that they read.

Waiting for chance would take too long: a task just under a limit, in a rare category, that no earlier rule
blocks. So each goal in turn is watched as it is evaluated, the cells that it read are drawn again or moved
by bisection, and from then on the goal is held: a move that spoils it is taken back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal

from ...language.evaluate import Values
from ...tables.catalog import TablePlan
from ...tables.distributions import Domain, Numbers, Reference, Weighted
from ...tables.rows import Row, Rows
from ...tables.sample import RowSampler, Unmet
from ...tables.schema import Cell
from .constraints import ORDERINGS, Goal, Group, Number, Test

Place = tuple[str, str]
"""A row's id and a field."""

_ROUNDS = 4
_REDRAWS = 25
_SHARED_REDRAWS = 40
# How far past a limit a number is put, as shares of its field's range.
_NEAR = (0.01, 0.12)
_HARD_BY = (0.0, 0.003)


class Steering:
    """Steers one draft. `values` are what its goals read; the `bound` rows keep to their requirements."""

    def __init__(self, drawer: RowSampler, rows: Rows, values: Values, bound: Iterable[str]) -> None:
        self.values = values
        self.moves = 0
        self._drawer, self._rows, self._stream = drawer, rows, drawer.stream
        self._held: list[Goal] = []
        self._bound = [Row(rows, id) for id in bound if self._plan_of(id).requirements]
        self._read_by_rows: set[Place] | None = None

    def force(self, goal: Goal) -> bool:
        """Meet a goal and hold it. If that fails, the goals that were held before still are."""
        known = len(self._held)
        met = goal.met(self.values) or self._reach(goal)
        self._held[known:] = [goal] if met else []
        return met

    def visit(self, goal: Goal) -> None:
        """Meet a goal if it can be met, and let go of it."""
        if self.force(goal):
            self._held.pop()

    def approach(self, limit: Test, *, hard_by: bool = False) -> None:
        """Bring a comparison that is met near its limit. `hard_by` is nearer than any other gets."""
        places = self._places(limit)
        numeric = [place for place in places if isinstance(self._domain(place), Numbers)]
        if any(self._cross(limit, place, _HARD_BY if hard_by else _NEAR) for place in numeric) or not hard_by:
            return

        def distance() -> Number:
            return 1 + abs(limit.margin(self.values) or 0) if limit.met(self.values) else Decimal("Infinity")

        for place in places:
            self._redraw(place, distance)

    def _reach(self, goal: Goal) -> bool:
        if isinstance(goal, Group):
            if goal.every:
                return all(map(self.force, goal.goals))
            return any(map(self.force, self._stream.sample(goal.goals, len(goal.goals))))
        for _ in range(_ROUNDS):
            before = goal.gap(self.values)
            for place in self._places(goal):
                numeric = isinstance(self._domain(place), Numbers) and goal.margin(self.values) is not None
                if not (numeric and self._cross(goal, place, _NEAR)):
                    self._redraw(place, lambda: goal.gap(self.values), few=numeric)
                if goal.met(self.values):
                    return True
            if goal.gap(self.values) >= before:
                break
        return False

    def _plan_of(self, id: str) -> TablePlan:
        return self._drawer.plans[self._rows.own[id].table]

    def _domain(self, place: Place) -> Domain:
        return self._plan_of(place[0]).domains[place[1]]

    def _places(self, test: Test) -> list[Place]:
        """The cells that a test reads and that may change, in random order."""
        rows = self._rows
        with rows.watching() as reads:
            test.met(self.values)
        places = [p for p in dict.fromkeys(reads) if self._drawer.varies(rows, *p)]
        self._stream.shuffle(places)
        return places

    def _move(self, place: Place, cell: Cell, better: Callable[[], bool]) -> bool:
        """Write a cell, and take it back unless things are `better` and all that is held still holds."""
        rows, before = self._rows, dict(self._rows.own)
        self.moves += 1
        binding = place in self._binding()
        rows.write(*place, cell)

        def sound() -> bool:
            return better() and all(goal.met(self.values) for goal in self._held)

        # Most moves fail at once, so the rows' own requirements, which cost more, are looked at last.
        with suppress(Unmet):
            if sound():
                if not binding:
                    return True
                self._drawer.pick_again(rows)
                if sound() and self._rows_are_sound():
                    self._read_by_rows = None
                    return True
        rows.own = before
        return False

    def _rows_are_sound(self) -> bool:
        return not any(map(self._drawer.flaw, self._bound))

    def _binding(self) -> set[Place]:
        """The cells that the rows' own requirements read. Only a move of one of these can spoil them."""
        if self._read_by_rows is None:
            with self._rows.watching() as reads:
                self._drawer.pick_again(self._rows)
                self._rows_are_sound()
            self._read_by_rows = set(reads)
        return self._read_by_rows

    def _redraw(self, place: Place, gap: Callable[[], Number], *, few: bool = False) -> None:
        """Try other values, and keep each that narrows the gap."""
        best = gap()
        for cell in self._candidates(place, few):
            if self._move(place, cell, lambda best=best: gap() < best) and not (best := gap()):
                return

    def _candidates(self, place: Place, few: bool) -> Iterator[Cell]:
        domain = self._domain(place)
        count = 1 if few else _REDRAWS
        if isinstance(domain, Reference):
            ids = self._drawer.shared_ids[domain.table]
            start = self._stream.randrange(len(ids))
            yield from (ids[(start + n) % len(ids)] for n in range(min(_SHARED_REDRAWS, len(ids))))
            return
        try:
            for _ in range(1 if isinstance(domain, Weighted) else count):
                yield self._drawer.value(self._rows, *place)
        except Unmet:
            return
        # The rare words and the ends of a range come last, so that they stay rare where others will do.
        if isinstance(domain, Weighted):
            yield from self._stream.sample(domain.cells, len(domain.cells))
        if isinstance(domain, Numbers):
            inset = int(domain.size * self._stream.uniform(*_NEAR))
            yield from map(domain.at, (inset, domain.size - 1 - inset, 0, domain.size - 1))

    def _cross(self, test: Test, place: Place, reach: tuple[float, float]) -> bool:
        """Put a number on the wanted side of the point where a comparison turns, some way past it."""
        domain = self._domain(place)
        assert isinstance(domain, Numbers)
        edge = self._edge(test, place, domain)
        if edge is None:
            return False
        first, direction = edge
        room = domain.size - 1 - first if direction > 0 else first
        steps = int(domain.size * self._stream.uniform(*reach)) + (reach[0] > 0)
        steps = 0 if test.operator not in ORDERINGS else min(steps, self._stream.randint(room // 2, room))

        def settle(steps: int) -> bool:
            cell = domain.at(first + direction * min(steps, room))
            return self._move(place, cell, lambda: test.met(self.values))

        # A task hard by the limit must leave room beyond it, even in a narrow band, for the test tasks.
        while steps and not reach[0] and not settle(10 * steps):
            steps //= 2
        while not (moved := settle(steps)) and steps:
            steps //= 2
        return moved

    def _edge(self, test: Test, place: Place, domain: Numbers) -> tuple[int, int] | None:
        """The position of the first number on the wanted side, and the direction in which that side lies."""
        record = self._rows.own[place[0]]

        def wanted(position: int) -> bool:
            self._rows.write(*place, domain.at(position))
            if test.operator in ORDERINGS:
                return test.met(self.values)
            return (test.margin(self.values) or 0) <= 0

        try:
            good, bad = 0, domain.size - 1
            if (at_low := wanted(good)) == wanted(bad):
                # Both ends of `abs(x - y) > z` are on one side, and the number as it stands may not be.
                bad = domain.position(record.cells[place[1]])
                if at_low == wanted(bad):
                    return None
            if not at_low:
                good, bad = bad, good
            while abs(good - bad) > 1:
                middle = (good + bad) // 2
                good, bad = (middle, bad) if wanted(middle) else (good, middle)
            return good, good - bad
        finally:
            self._rows.own[place[0]] = record
