"""Whether an agent can get from a task's text, through the tools, to everything that decides the task.

Rendering the text records which cells it reads: those are *stated*. Deciding the task records which cells are
needed. Each needed cell must be stated, or belong to a row that a chain of tool calls can reach from the
text. The text must also identify its rows: it may not read the same with another row in their place.
Constants in a request's arguments must be told too, which `untold.py` verifies.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from ..language import ir
from ..language.diagnostics import SpecError, spec_error
from ..language.evaluate import evaluator, written
from ..tables.distributions import OneOf
from ..tables.ids import OwnIds
from ..tables.rows import Row, Rows
from ..tables.sample import Unmet
from ..tables.schema import SELF, Cell, TableField
from .episode import TableTool, TaskKind
from .outcome import Referee
from .policy import Policy
from .sample.candidates import CandidateSampler, TaskCandidate
from .sample.local_search import CellRef
from .untold import UntoldConstants
from .world import World


class Reachability:
    """Renders the text of candidates, and verifies that each can be solved from it."""

    def __init__(self, referee: Referee, candidates: CandidateSampler) -> None:
        self._referee, self._world, self._candidates = referee, referee.world, candidates
        prefixes = sorted({re.escape(table.prefix) for table in referee.world.visible.tables})
        # The lookahead also finds ids that overlap, as when one table's prefix ends in another's.
        self._ids = re.compile(rf"(?=((?:{'|'.join(prefixes)})\d{{7}}))")
        self._own_ids = OwnIds(referee.world.visible.tables, referee.world.visible.rows)
        self._untold = UntoldConstants(referee.world.visible)
        self._read = {name: _read_parameters(kind) for name, kind in referee.kinds.items()}
        self._indexes: dict[tuple[str, tuple[str, ...]], dict[tuple[Cell, ...], list[str]]] = {}

    def text(self, candidate: TaskCandidate, policies: Sequence[Policy]) -> str | None:
        """The candidate's text, or None if it fits another row as well as the one that is meant.

        Raises `SpecError` if something is out of reach, since sampling again would only hide that.
        """
        wording = self._candidates.row_sampler.stream.getrandbits(64)
        with candidate.rows.watching(shallow=True) as reads:
            text = self._candidates.text(candidate, wording)
        if candidate.plan.kind.pitch:
            return text
        stated = dict.fromkeys(reads)
        named = [id for id in self._ids.findall(text) if id in candidate.rows]
        named += self._own_ids.within(text)
        named += (id for id in candidate.absent_rows if id in text)
        self._check_arguments(candidate, stated)
        self._check_constants(candidate, text, named)
        self._check_fields(candidate, text, stated, named, policies)
        subjects = list(self._subjects(candidate))
        for name, row in subjects:
            if row.id in named:
                continue
            singled_out = [other for other, _ in subjects if other != name]
            rivals = _listed_with(candidate, name, singled_out, named)
            if rivals is None:
                rivals = self._similar_rows(candidate, row, stated)
            if self._fits_another(candidate, (name, row.id), rivals, wording, text):
                return None
        return text

    def _check_arguments(self, candidate: TaskCandidate, stated: Iterable[CellRef]) -> None:
        for parameter in candidate.plan.kind.parameters:
            needed = parameter.name in self._read[candidate.plan.kind.name] and not parameter.kind.target
            if needed and (candidate.arguments.id, parameter.name) not in stated:
                hint = f"Put `{{{parameter.name}}}` in every wording."
                raise _unreachable(candidate, f"its text does not always give `{parameter.name}`", hint)

    def _check_constants(self, candidate: TaskCandidate, text: str, named: list[str]) -> None:
        if not self._untold.may_have(candidate.plan.kind.name):
            return
        task = candidate.task()
        ids = [*named, *(row.id for _, row in self._subjects(candidate))]
        rows = [*task.rows, *(candidate.rows.record(id) for id in ids if id in candidate.rows)]
        constant = self._untold.first(self._referee.case(task), text, rows)
        if constant:
            cause = (
                f"the `{constant.parameter}` of `{constant.action}` needs `{written(constant.value)}`, "
                "which is in no text, document or tool result"
            )
            raise _unreachable(candidate, cause, "Put it in every wording, or in a `document`.")

    def _check_fields(
        self,
        candidate: TaskCandidate,
        text: str,
        stated: dict[CellRef, None],
        named: list[str],
        policies: Sequence[Policy],
    ) -> None:
        needed, acted_on, rows = self._dependencies(candidate, policies)
        needed = [ref for ref in needed if ref not in stated]
        around = [
            id for id in (*rows.own, *acted_on, *named, *(id for id, _ in (*needed, *stated))) if id in rows
        ]
        visibility = _Visibility(self._world, rows, text, stated, named, around)
        for id, name in needed:
            table = rows.record(id).table
            field = rows.schema.fields[table][name]
            if not field.shown and not field.computed:
                hint = "Remove `shown = false`, or put the field in the task's text."
                raise _unreachable(candidate, f"`{table}.{name}` decides it, and no tool shows that", hint)
            if field.shown and id not in visibility.seen:
                raise _unreachable(
                    candidate,
                    f"`{table}.{name}` decides it, and {visibility.obstacle(id)}",
                    visibility.advice(id),
                )
        for id in acted_on:
            if id not in visibility.known:
                cause = f"it needs the id of a `{rows.record(id).table}`, and {visibility.obstacle(id)}"
                raise _unreachable(candidate, cause, visibility.advice(id))

    def _dependencies(
        self, candidate: TaskCandidate, policies: Sequence[Policy]
    ) -> tuple[list[CellRef], list[str], Rows]:
        """The cells that decide a task under any of the policies, and the rows whose ids its calls take."""
        task = candidate.task()
        rows = self._world.shared.over(task.rows)
        with rows.watching(shallow=True) as reads:
            case = self._referee.case(task, rows)
            outcomes = [case.consider(policy) for policy in policies]
        ids = [id for line in case.lines for id in case.ids(line)]
        if case.kind.answer_kind and case.kind.answer_kind.table:
            ids += (str(answer) for _, answer in outcomes)
        return list(dict.fromkeys(reads)), ids, rows

    def _subjects(self, candidate: TaskCandidate) -> Iterator[tuple[str, Row]]:
        """The rows that the agent must single out, or find not to be there."""
        for parameter in candidate.plan.kind.parameters:
            name = parameter.name
            if parameter.kind.target and (
                name in self._read[candidate.plan.kind.name] or name in candidate.plan.missing
            ):
                value = candidate.arguments[name]
                yield from ((name, row) for row in (value if parameter.kind.item else [value]))

    def _fits_another(
        self,
        candidate: TaskCandidate,
        subject: tuple[str, str],
        rivals: Iterable[str],
        wording: int,
        text: str,
    ) -> bool:
        """Whether the text would be the same with a rival in the place of a parameter's row."""
        name, meant = subject
        rows, id = candidate.rows, candidate.arguments.id
        record = rows.own[id]
        cell = record.cells[name]
        try:
            for rival in (rival for rival in rivals if rival != meant and rival not in candidate.absent_rows):
                if isinstance(cell, tuple):
                    rows.write(id, name, tuple(rival if item == meant else item for item in cell))
                else:
                    rows.write(id, name, rival)
                with suppress(Unmet):
                    if self._candidates.text(candidate, wording) == text:
                        return True
            return False
        finally:
            rows.own[id] = record

    def _similar_rows(self, candidate: TaskCandidate, row: Row, stated: Iterable[CellRef]) -> list[str]:
        """The rows of a table, less the shared ones that differ in a value that the text gives."""
        table, shared = row.table, self._world.shared
        fields = [
            f for f in table.fields if (row.id, f.name) in stated and f.kind.name in ("text", "decimal")
        ]
        key = table.name, tuple(field.name for field in fields)
        if key not in self._indexes:
            self._indexes[key] = {}
            for other in shared.all(table.name):
                self._indexes[key].setdefault(tuple(map(other.cell, fields)), []).append(other.id)
        fresh = (id for id, record in candidate.rows.own.items() if record.table == table.name)
        return [*self._indexes[key].get(tuple(map(row.cell, fields)), ()), *fresh]


def _listed_with(
    candidate: TaskCandidate, name: str, singled_out: list[str], named: list[str]
) -> list[str] | None:
    """The list that a `one_of` parameter is from, if the agent can tell which list that is.

    A filter on it is left out, since the text need not mention that.
    """
    domain = candidate.plan.arguments.domains.get(name)
    if not isinstance(domain, OneOf):
        return None
    items = domain.items
    if isinstance(items, ir.Each) and items.item == ir.Var(items.variable):
        items = items.source
    read = (t.field for t in ir.walk(items) if isinstance(t, ir.Get) and t.row == ir.Var(SELF))
    if all(other in singled_out or str(candidate.arguments[other]) in named for other in read):
        return [row.id for row in evaluator(items)({SELF: candidate.arguments})]
    return None


def _read_parameters(kind: TaskKind) -> set[str]:
    return {name for term in (kind.request, kind.answer) if term for name in ir.variables(term)}


def _unreachable(candidate: TaskCandidate, cause: str, hint: str) -> SpecError:
    message = f"an agent cannot do the task `{candidate.plan.kind.name}`: {cause}"
    return spec_error("unreachable", candidate.plan.says_span, message, hint)


class _Visibility:
    """Which of some rows an agent comes to know the id of, and which it comes to see."""

    def __init__(
        self,
        world: World,
        rows: Rows,
        text: str,
        stated: dict[CellRef, None],
        named: list[str],
        ids: list[str],
    ) -> None:
        self._rows, self._text, self._stated = rows, text, stated
        self._tools = world.visible.tools
        self.known: set[str] = set(named)
        self.seen: set[str] = set()
        waiting = dict.fromkeys(ids)
        for id in ids:
            ancestor = self._parent(id)
            while ancestor:
                waiting[ancestor] = None
                ancestor = self._parent(ancestor)
        # Seeing a row reveals the ids in it, so repeat until nothing more can be seen.
        while found := [id for id in waiting if self._can_be_seen(id)]:
            for id in found:
                del waiting[id]
                self._mark_seen(id)

    def obstacle(self, id: str) -> str:
        table = self._rows.record(id).table
        if id in self.known:
            return f"no tool shows a `{table}` by its id"
        return f"nothing in the text leads to that `{table}`"

    def advice(self, id: str) -> str:
        table = self._rows.record(id).table
        if id in self.known:
            return f"Add `tool get_{table}: lookup({table})`."
        return f"Give its id in every wording, or the values that a `find({table}, …)` tool takes."

    def _parent(self, id: str) -> str:
        record = self._rows.record(id)
        parent = self._rows.schema.tables[record.table].parent
        return str(record.cells[parent]) if parent else ""

    def _mark_seen(self, id: str) -> None:
        self.seen.add(id)
        self.known.add(id)
        for field in Row(self._rows, id).table.fields:
            if field.shown and field.kind.target:
                cell = Row(self._rows, id).cell(field)
                self.known.update(map(str, cell if isinstance(cell, tuple) else (cell,)))

    def _can_be_seen(self, id: str) -> bool:
        row, parent = Row(self._rows, id), self._parent(id)
        table = row.table.name
        if parent in self.seen:
            fields = Row(self._rows, parent).table.fields
            if any(field.many and field.shown and field.kind.target == table for field in fields):
                return True
        return any(self._finds(tool, row) for tool in self._tools if tool.table == table)

    def _finds(self, tool: TableTool, row: Row) -> bool:
        if not tool.keys:
            return row.id in self.known
        fields = self._rows.schema.fields[tool.table]
        return all(self._has_key(row, fields[key]) for key in tool.keys)

    def _has_key(self, row: Row, field: TableField) -> bool:
        """An agent can try every word of a choice. Any other value it must have been given."""
        if field.kind.name in ("choice", "flag"):
            return True
        if field.kind.name == "row":
            return row.cell(field) in self.known
        given = (row.id, field.name) in self._stated or field.kind.name == "text"
        return given and written(row[field.name]) in self._text
