"""Sampling the rows of tables, by rejection.

A row is made with its whole family: the root of its `many` fields and all that descends from it. Ids and the
links between them come first, then the plain fields, and last the `one_of` fields, whose lists read the rest.
If a row violates a requirement, only the cells that the requirement read are sampled again, so that one
strict requirement does not throw away a whole family.

Everything comes from one random stream, so the order of the calls is part of what a seed means.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from random import Random

from ..language.diagnostics import Span, spec_error
from ..language.evaluate import EvaluationError, Evaluator, evaluator
from ..language.ir import Apply, Const, Get, Items, Term, Var, walk
from .catalog import Children, Domain, OneOf, Plain, Records, Reference, Several, TablePlan, Weighted
from .rows import Row, Rows, Schema, row_id, stored
from .schema import SELF, Cell, Scalar, StoredRow

_TRIES = 1_000
"""How often a row is sampled again before its requirements are given up."""
_TOTAL_OPERATORS = frozenset({"+", "-", "sum", "count", "==", "!=", "<", "<=", ">", ">=", "and", "or", "not"})
"""Common operators that have a value for any operands."""


class Unmet(Exception):
    """A row that was sampled does not meet what is written at `span`."""

    def __init__(self, span: Span, cause: str) -> None:
        super().__init__(cause)
        self.span = span


def _checks(plan: TablePlan) -> Iterator[tuple[Evaluator, Span]]:
    """A table's requirements, and its other terms, which need only have a value."""
    for requirement in plan.requirements:
        yield evaluator(requirement.condition), requirement.span
    for field in plan.table.fields:
        if field.computed or field.says:
            terms = (Get(Var(SELF), field.name), field.says or Const(""))
            if any(_can_fail(term) for term in (field.computed, field.says) if term):
                yield evaluator(Items(terms)), plan.spans[field.name]


def _can_fail(term: Term) -> bool:
    """Whether a term may have no value, where the fields that it reads have one."""
    return any(isinstance(inner, Apply) and inner.operator not in _TOTAL_OPERATORS for inner in walk(term))


class _Layout:
    """A table's fields, by the step that samples them. That is worked out once, and not for each row."""

    def __init__(self, plan: TablePlan, plans: Mapping[str, TablePlan]) -> None:
        domains, initial = plan.domains, plan.table.initial_cells()
        self.unsampled = {name: cell for name, cell in initial.items() if name not in domains}
        self.children = {name: domain for name, domain in domains.items() if isinstance(domain, Children)}
        self.filled = {
            name: domain for name, domain in domains.items() if not isinstance(domain, Children | OneOf)
        }
        self.picked = {name: evaluator(d.items) for name, d in domains.items() if isinstance(d, OneOf)}
        self.varying = {name for name in domains if _can_vary(name, plan, plans)}


def _can_vary(field: str, plan: TablePlan, plans: Mapping[str, TablePlan]) -> bool:
    domain = plan.domains[field]
    inner = domain.item if isinstance(domain, Several) else domain
    if isinstance(inner, Reference):
        return plans[inner.table].shared
    return isinstance(inner, Plain | Records | OneOf) and field not in plan.unique


def _is_still_listed(row: Row, field: str, items: Evaluator) -> bool:
    try:
        picked = row[field]
        return picked is None or picked in items({SELF: row})
    except EvaluationError:
        return False


class RowSampler:
    """Samples the rows of one episode: the `shared` ones at once, and fresh ones when asked.

    Raises `SpecError` if the shared rows cannot meet their requirements.
    """

    def __init__(self, plans: Mapping[str, TablePlan], stream: Random) -> None:
        self.plans = plans
        self.stream = stream
        self.shared = Rows(Schema(plan.table for plan in plans.values()))
        self.shared_ids: dict[str, list[str]] = {}
        self.resamples = 0
        """How often cells have been sampled again to meet a requirement."""
        self._taken: set[str] = set()
        self._checks = {name: list(_checks(plan)) for name, plan in plans.items()}
        self._layouts = {name: _Layout(plan, plans) for name, plan in plans.items()}
        try:
            self._sample_shared()
        except Unmet as unmet:
            hint = "Loosen it, or widen its fields' ranges. `unique` and `many` fields are not resampled."
            message = f"the shared rows cannot be sampled: {unmet} after {self.resamples:,} more samples"
            raise spec_error("unsatisfiable", unmet.span, message, hint) from None

    def fresh(self, rows: Rows, table: str) -> Row:
        """A new row in `rows`, with its parent, its children and the fresh rows that they refer to.

        The rows may not meet their requirements yet: see `violation` and `satisfy`. Raises `Unmet`.
        """
        if self.plans[table].file:
            return self._like_file_row(rows, table)
        known = len(rows.own)
        id = self._new(rows, table)
        self._pick(rows, list(rows.own)[known:])
        return Row(rows, id)

    def _like_file_row(self, rows: Rows, table: str) -> Row:
        """A copy of one of a file's rows, under an id of the same form that the file does not have."""
        original = rows.record(self.stream.choice(self.shared_ids[table]))
        id = original.id
        while id in self._taken or id in rows:
            # One digit changes at a time, so that what all ids have in common mostly stays.
            head, tail = re.fullmatch(r"(.*?)\d?(\d{0,2}\D*)", id, re.DOTALL).groups()  # type: ignore
            id = f"{head}{self.stream.randrange(10)}{tail}"
            if self.stream.random() < 0.05:
                id += str(self.stream.randrange(10))  # The file may have every id of this length.
        rows.own[id] = StoredRow(table, id, dict(original.cells))
        return Row(rows, id)

    def pin(self, table: str, field: str, cell: Scalar) -> None:
        """From now on, give a field this one value."""
        plan = self.plans[table]
        pinned = replace(plan, domains={**plan.domains, field: Weighted((cell,), (1.0,))})
        self.plans = {**self.plans, table: pinned}
        self._layouts[table] = _Layout(pinned, self.plans)

    def keep(self, rows: Rows) -> None:
        """Make sure that no later row has the id of one of these."""
        self._taken.update(rows.own)

    def value(self, rows: Rows, id: str, field: str) -> Cell:
        """Another value for a sampled field of a row. Raises `Unmet`."""
        table = rows.record(id).table
        domain = self.plans[table].domains[field]
        if self._is_left_empty(self.plans[table], field):
            return None
        if not isinstance(domain, OneOf):
            return self._cell(rows, domain, self.plans[table].spans[field])
        try:
            items = self._layouts[table].picked[field]({SELF: Row(rows, id)})
        except EvaluationError as error:
            raise Unmet(self.plans[table].spans[field], f"`{field}` had no value, as {error},") from None
        if not items:
            raise Unmet(self.plans[table].spans[field], f"`{field}` had nothing to pick from")
        return stored(rows.schema.fields[table][field].kind, self.stream.choice(items))

    def _is_left_empty(self, plan: TablePlan, field: str) -> bool:
        return field in plan.empty and self.stream.random() < plan.empty[field]

    def pick_again(self, rows: Rows) -> None:
        """Give another value to each fresh `one_of` field whose list no longer holds it. Raises `Unmet`."""
        tables = {record.table for record in rows.own.values()}
        for table, layout in self._layouts.items():
            if not layout.picked or table not in tables:
                continue
            of_table = [Row(rows, id) for id, record in rows.own.items() if record.table == table]
            for field, items in layout.picked.items():
                for row in of_table:
                    if not _is_still_listed(row, field, items):
                        rows.write(row.id, field, self.value(rows, row.id, field))

    def violation(self, row: Row) -> Unmet | None:
        """The first requirement that a row does not meet, or the first field without a value."""
        for holds, span in self._checks[row.rows.record(row.id).table]:
            try:
                if holds({SELF: row}) is False:
                    return Unmet(span, f"`{span.text}` did not hold")
            except EvaluationError as error:
                return Unmet(span, f"`{span.text}` had no value, as {error},")
        return None

    def checked(self, rows: Rows, ids: Iterable[str]) -> list[Row]:
        """Those of some own rows that could have a `violation`."""
        return [Row(rows, id) for id in ids if self._checks[rows.own[id].table]]

    def satisfy(self, rows: Rows, ids: Iterable[str]) -> None:
        """Sample rows' values again until all of them meet their requirements. Raises `Unmet`."""
        checked, budget = self.checked(rows, ids), _TRIES
        while violating := list(filter(self.violation, checked)):
            # Resampling one row can spoil another, so all are looked at again.
            budget -= _TRIES // 20
            for row in violating:
                self._resample(row, budget)

    def _resample(self, row: Row, budget: int) -> None:
        rows, tries = row.rows, 0
        while True:
            with rows.watching() as reads:
                unmet = self.violation(row)
            if unmet is None:
                return
            places = [place for place in dict.fromkeys(reads) if self.varies(rows, *place)]
            if tries >= budget or not places:
                raise unmet
            tries += 1
            self.resamples += 1
            for id, field in places:
                rows.write(id, field, self.value(rows, id, field))

    def varies(self, rows: Rows, id: str, field: str) -> bool:
        """Whether a cell is the rows' own, and can change without making rows or spoiling `unique`."""
        return id in rows.own and field in self._layouts[rows.own[id].table].varying

    def _sample_shared(self) -> None:
        rows = self.shared
        files = [plan.file for plan in self.plans.values() if plan.file]
        rows.own.update((record.id, record) for file in files for record in file.records)
        from_files = len(rows.own)
        for name, plan in self.plans.items():
            for _ in range(0 if plan.file else plan.rows or 0):
                self._family(rows, name)
        self.shared_ids = {name: rows.ids(name) for name, plan in self.plans.items() if plan.shared}
        sampled = list(rows.own)[from_files:]
        self._fill(rows, sampled)
        self._pick(rows, sampled)
        self.satisfy(rows, sampled)
        self.keep(rows)
        for file in files:
            for record, line in zip(file.records, file.lines, strict=True):
                if unmet := self.violation(Row(rows, record.id)):
                    hint = "Correct the row, or the spec. To leave rows out, put a `require` in the task."
                    raise spec_error(
                        "bad-data", unmet.span, f"{file.path}:{line}: {unmet} for this row", hint
                    )

    def _new(self, rows: Rows, table: str) -> str:
        """A row is sampled with its whole family, from the root down."""
        root = table
        while parent := self.plans[root].table.parent:
            root = parent
        for _ in range(_TRIES):
            family = self._family(rows, root)
            wanted = [id for id in family if rows.own[id].table == table]
            if wanted:
                self._fill(rows, family)
                return self.stream.choice(wanted)
            for id in family:
                del rows.own[id]
        raise Unmet(self.plans[table].span, f"no `{root}` had a `{table}`")

    def _family(self, rows: Rows, table: str, parent: str = "") -> list[str]:
        """A row and its descendants, with no values yet but those that tie them together."""
        plan, layout = self.plans[table], self._layouts[table]
        id = row_id(plan.table.prefix, self.stream)
        while id in self._taken or id in rows:
            id = row_id(plan.table.prefix, self.stream)
        cells = layout.unsampled.copy()
        if parent:
            cells[plan.table.parent] = parent
        rows.own[id] = StoredRow(table, id, cells)
        family = [id]
        for name, domain in layout.children.items():
            children = []
            for _ in range(self.stream.randint(domain.low, domain.high)):
                branch = self._family(rows, domain.table, id)
                children.append(branch[0])
                family += branch
            cells[name] = tuple(children)
        return family

    def _fill(self, rows: Rows, ids: list[str]) -> None:
        used: dict[tuple[str, str], set[Cell | None]] = {}
        for id in ids:
            record = rows.own[id]
            plan, cells = self.plans[record.table], record.cells
            for name, domain in self._layouts[record.table].filled.items():
                if plan.empty and self._is_left_empty(plan, name):
                    cells[name] = None
                elif not isinstance(domain, Plain):
                    cells[name] = self._cell(rows, domain, plan.spans[name])
                elif name in plan.unique:
                    if (record.table, name) not in used:
                        used[record.table, name] = self._cells_of(rows, plan, name)
                    cells[name] = self._unused(domain, used[record.table, name], plan.spans[name])
                else:
                    cells[name] = domain.sample(self.stream)

    def _cells_of(self, rows: Rows, plan: TablePlan, field: str) -> set[Cell | None]:
        """A field's cells so far. A fresh table has no rows among the shared ones."""
        table = plan.table.name
        records = map(rows.record, rows.ids(table)) if plan.shared else rows.own.values()
        cells = [record.cells.get(field) for record in records if record.table == table]
        return set(cells)

    def _unused(self, domain: Plain, used: set[Cell | None], span: Span) -> Scalar:
        # The fuller the domain, the more tries it takes to find a free value.
        for _ in range(_TRIES + 30 * len(used)):
            cell = domain.sample(self.stream)
            if cell not in used:
                used.add(cell)
                return cell
        raise Unmet(span, f"`{span.text}` had no unique value left")

    def _pick(self, rows: Rows, ids: list[str]) -> None:
        """Fill the `one_of` fields. One whose list reads another that is still empty waits its turn."""
        waiting = [(id, field) for id in ids for field in self._layouts[rows.own[id].table].picked]
        while waiting:
            turn, waiting = waiting, []
            for id, field in turn:
                try:
                    rows.own[id].cells[field] = self.value(rows, id, field)
                except KeyError:
                    waiting.append((id, field))
            assert len(waiting) < len(turn), "`check_structure` refuses fields that need each other"

    def _cell(self, rows: Rows, domain: Domain, span: Span) -> Cell:
        if not isinstance(domain, Several):
            assert isinstance(domain, Plain | Records | Reference)
            return self._scalar(rows, domain, span)
        length = self.stream.randint(domain.low, domain.high)
        items: list[Cell] = []
        for attempt in range(length * 20):
            item = self._scalar(rows, domain.item, span)
            # The last attempts take repeats too, so that a small domain still fills the list.
            if item not in items or attempt >= length * 19:
                items.append(item)
            if len(items) == length:
                break
        return tuple(items)

    def _scalar(self, rows: Rows, domain: Plain | Records | Reference, span: Span) -> Cell:
        if not isinstance(domain, Reference):
            return domain.sample(self.stream)
        if not self.plans[domain.table].shared:
            return self._new(rows, domain.table)
        if not self.shared_ids[domain.table]:
            raise Unmet(span, f"`{domain.table}` had no row to refer to")
        return self.stream.choice(self.shared_ids[domain.table])
