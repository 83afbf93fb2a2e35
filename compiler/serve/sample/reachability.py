"""Whether an agent can get from a task's text, through the tools, to everything that decides the task.

Rendering the text records which cells it reads: those are *stated*. Deciding the task records which cells are
needed. Each needed cell must be stated, or belong to a row that a chain of tool calls can reach from the
text (`Visibility`). The text must also identify its rows: it may not read the same with another row in
their place. Constants in a request's arguments must be told too, which `untold.py` verifies.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain

from ...language import ir
from ...language.diagnostics import SpecError, spec_error
from ...language.evaluate import Evaluator, evaluator, written
from ...tables.catalog import OneOf
from ...tables.rows import OwnIds, Row, Rows
from ...tables.sample import Unmet
from ...tables.schema import SELF, Cell, Table, TableField
from ..episode import ServeTask, TaskKind
from ..world.outcome import Outcome, Referee, TaskCase
from ..world.policy import Policy
from ..world.workspace import World
from .candidates import CandidateSampler, TaskCandidate
from .local_search import CellRef
from .untold import UntoldConstants


class TracedCase(TaskCase):
    """A task that is judged once under each policy, with a record of the cells that were read.

    Labelling and `Reachability` ask about the same few policies, which must not change meanwhile.
    """

    def __init__(self, referee: Referee, task: ServeTask) -> None:
        rows, kind = referee.world.rows_of(task), referee.kinds[task.kind]
        with rows.watching(shallow=True) as self._request_reads:
            arguments = referee.arguments(task, rows)
            super().__init__(referee.world, kind, referee.terms[kind.name], rows, arguments)
        self.task = task
        self._outcomes: dict[Policy, Outcome] = {}
        self._reads: dict[Policy, list[CellRef]] = {}

    def outcome(self, policy: Policy) -> Outcome:
        if policy not in self._outcomes:
            with self.rows.watching(shallow=True) as self._reads[policy]:
                self._outcomes[policy] = super().outcome(policy)
        return self._outcomes[policy]

    def deciding_cells(self, policies: Iterable[Policy]) -> list[CellRef]:
        """The cells that decide the task under any of the policies."""
        reads = self._request_reads.copy()
        for policy in policies:
            self.outcome(policy)
            reads += self._reads[policy]
        return list(dict.fromkeys(reads))


class TableAccess:
    """How the rows of a table come to be seen, and which ids they show."""

    def __init__(self, world: World, table: Table) -> None:
        fields = world.schema.fields
        tools = [tool for tool in world.visible.tools if tool.table == table.name]
        of_parent = fields[table.parent].values() if table.parent else ()
        self.parent = table.parent
        """The field that holds a row's parent, if it has one."""
        self.is_shown_by_parent = any(f.many and f.shown and f.kind.target == table.name for f in of_parent)
        self.has_lookup = any(not tool.keys for tool in tools)
        self.finds = [[fields[table.name][key] for key in tool.keys] for tool in tools if tool.keys]
        """The key fields of each `find` tool."""
        self.links = [field for field in table.fields if field.shown and field.kind.target]
        """The shown fields that hold ids."""


class Visibility:
    """Which rows an agent comes to know the id of, and which it comes to see.

    It starts from the `text`, the cells that are `stated` in it and the ids that are `named` there.
    """

    def __init__(
        self,
        access: dict[str, TableAccess],
        rows: Rows,
        text: str,
        stated: Container[CellRef],
        named: Iterable[str],
    ) -> None:
        self._access, self._rows, self._text, self._stated = access, rows, text, stated
        self.known: set[str] = set(named)
        self.seen: set[str] = set()

    def explore(self, ids: Iterable[str], to_see: set[str], to_know: set[str]) -> None:
        """Look at these rows and their ancestors, until the wanted ones are reached or no more can be."""
        waiting: dict[str, tuple[TableAccess, str]] = {}
        for id in ids:
            self._enqueue(id, waiting)
        # Seeing a row reveals the ids in it, so repeat until nothing more can be seen.
        while True:
            seen_before = len(self.seen)
            for id, (access, parent) in waiting.items():
                if id not in self.seen and self._can_be_seen(id, access, parent):
                    self._mark_seen(id, access)
                    if to_see <= self.seen and to_know <= self.known:
                        return
            if len(self.seen) == seen_before:
                return

    def obstacle(self, id: str) -> tuple[str, str]:
        """What keeps a row out of reach, and the remedy."""
        table = self._rows.record(id).table
        if id in self.known:
            return f"no tool shows a `{table}` by its id", f"Add `tool get_{table}: lookup({table})`."
        hint = f"Give its id in every wording, or the values that a `find({table}, …)` tool takes."
        return f"nothing in the text leads to that `{table}`", hint

    def _enqueue(self, id: str, waiting: dict[str, tuple[TableAccess, str]]) -> None:
        """Add a row with its parent's id. Its ancestors go first, since they may show it."""
        if id in waiting:
            return
        record = self._rows.record(id)
        access = self._access[record.table]
        parent = str(record.cells[access.parent]) if access.parent else ""
        if parent:
            self._enqueue(parent, waiting)
        waiting[id] = access, parent

    def _mark_seen(self, id: str, access: TableAccess) -> None:
        self.seen.add(id)
        self.known.add(id)
        cells = self._rows.record(id).cells
        for field in access.links:
            cell = Row(self._rows, id).cell(field) if field.computed else cells.get(field.name)
            if isinstance(cell, tuple):
                self.known.update(cell)
            else:
                self.known.add(str(cell))

    def _can_be_seen(self, id: str, access: TableAccess, parent: str) -> bool:
        if (access.is_shown_by_parent and parent in self.seen) or (access.has_lookup and id in self.known):
            return True
        row = Row(self._rows, id)
        return any(all(self._has_key(row, field) for field in keys) for keys in access.finds)

    def _has_key(self, row: Row, field: TableField) -> bool:
        """An agent can try every word of a choice. Any other value it must have been given."""
        if field.kind.name in ("choice", "flag"):
            return True
        if field.kind.name == "row":
            return row.cell(field) in self.known
        given = (row.id, field.name) in self._stated or field.kind.name == "text"
        return given and written(row[field.name]) in self._text


class Reachability:
    """Renders the text of candidates, and verifies that each can be solved from it."""

    def __init__(self, referee: Referee, candidates: CandidateSampler) -> None:
        self._world, self._candidates = referee.world, candidates
        self._access = {table.name: TableAccess(self._world, table) for table in self._world.visible.tables}
        prefixes = sorted({re.escape(table.prefix) for table in referee.world.visible.tables})
        # The lookahead also finds ids that overlap, as when one table's prefix ends in another's.
        self._ids = re.compile(rf"(?=((?:{'|'.join(prefixes)})\d{{7}}))")
        self._own_ids = OwnIds(referee.world.visible.tables, referee.world.visible.rows)
        self._untold = UntoldConstants(referee.world.visible)
        self._read = {name: _read_parameters(kind) for name, kind in referee.kinds.items()}
        self._pick_list = cache(_pick_list)
        self._indexes: dict[tuple[str, tuple[str, ...]], dict[tuple[Cell, ...], list[str]]] = {}

    def text(self, candidate: TaskCandidate, case: TracedCase, policies: Sequence[Policy]) -> str:
        """The candidate's text. Raises `Unmet` if it fits another row as well as the one that is meant.

        `case` is of the candidate as it is now. Raises `SpecError` if something is out of reach, since
        sampling again would only hide that.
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
        self._check_constants(candidate, case, text, named)
        self._check_fields(candidate, case, text, stated, named, policies)
        subjects = list(self._subjects(candidate))
        for name, row in subjects:
            if row.id in named:
                continue
            singled_out = [other for other, _ in subjects if other != name]
            rivals = self._listed_with(candidate, name, singled_out, named)
            if rivals is None:
                rivals = self._similar_rows(candidate, row, stated)
            if self._fits_another(candidate, (name, row.id), rivals, wording, text):
                cause = "the text fitted another row as well as the one that was meant"
                raise Unmet(candidate.plan.says_span, cause)
        return text

    def _check_arguments(self, candidate: TaskCandidate, stated: Iterable[CellRef]) -> None:
        for parameter in candidate.plan.kind.parameters:
            needed = parameter.name in self._read[candidate.plan.kind.name] and not parameter.kind.target
            if needed and (candidate.arguments.id, parameter.name) not in stated:
                hint = f"Put `{{{parameter.name}}}` in every wording."
                raise _unreachable(candidate, f"its text does not always give `{parameter.name}`", hint)

    def _check_constants(
        self, candidate: TaskCandidate, case: TracedCase, text: str, named: list[str]
    ) -> None:
        ids = chain(named, (row.id for _, row in self._subjects(candidate)))
        rows = chain(case.task.rows, (candidate.rows.record(id) for id in ids if id in candidate.rows))
        if constant := self._untold.first(case, text, rows):
            cause = (
                f"the `{constant.parameter}` of `{constant.action}` needs `{written(constant.value)}`, "
                "which is in no text, document or tool result"
            )
            raise _unreachable(candidate, cause, "Put it in every wording, or in a `document`.")

    def _check_fields(
        self,
        candidate: TaskCandidate,
        case: TracedCase,
        text: str,
        stated: dict[CellRef, None],
        named: list[str],
        policies: Sequence[Policy],
    ) -> None:
        rows, acted_on = case.rows, _acted_on(case, policies)
        needed = [
            (id, rows.record(id).table, name)
            for id, name in case.deciding_cells(policies)
            if (id, name) not in stated
        ]
        if case.kind.labels:  # It is meant to be hidden. Whatever is shown of its row may decide it.
            fields = rows.schema.fields
            cells = ((id, table, name) for id, table, _ in needed for name in fields[table])
            needed = [
                (id, t, name) for id, t, name in cells if fields[t][name].shown and (id, name) not in stated
            ]
        to_see = [id for id, table, name in needed if rows.schema.fields[table][name].shown]
        around = [*named, *acted_on, *(id for id, _, _ in needed), *(id for id, _ in stated), *rows.own]
        visibility = Visibility(self._access, rows, text, stated, named)
        visibility.explore(filter(rows.__contains__, dict.fromkeys(around)), set(to_see), set(acted_on))
        for id, table, name in needed:
            field = rows.schema.fields[table][name]
            if not field.shown and not field.computed:
                hint = (
                    "Show it, unless it is the answer: a label is a `choice` from a file that no tool reads."
                )
                raise _unreachable(candidate, f"`{table}.{name}` decides it, and no tool shows that", hint)
            if field.shown and id not in visibility.seen:
                cause, hint = visibility.obstacle(id)
                raise _unreachable(candidate, f"`{table}.{name}` decides it, and {cause}", hint)
        for id in acted_on:
            if id not in visibility.known:
                cause, hint = visibility.obstacle(id)
                needs = f"it needs the id of a `{rows.record(id).table}`"
                raise _unreachable(candidate, f"{needs}, and {cause}", hint)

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

    def _listed_with(
        self, candidate: TaskCandidate, name: str, singled_out: list[str], named: list[str]
    ) -> list[str] | None:
        """The list that a `one_of` parameter is from, if the agent can tell which list that is."""
        domain = candidate.plan.arguments.domains.get(name)
        if not isinstance(domain, OneOf):
            return None
        items, parameters = self._pick_list(domain.items)
        if all(other in singled_out or str(candidate.arguments[other]) in named for other in parameters):
            return [row.id for row in items({SELF: candidate.arguments})]
        return None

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


def _acted_on(case: TracedCase, policies: Sequence[Policy]) -> list[str]:
    """The rows whose ids a task's calls take, or that are its answer under one of the policies."""
    ids = list(case.ids(call for line in case.lines for call in line))
    if case.kind.answer_kind and case.kind.answer_kind.table:
        ids += (str(case.outcome(policy).answer) for policy in policies)
    return ids


def _pick_list(items: ir.Term) -> tuple[Evaluator, list[str]]:
    """The list of a `one_of` parameter, and the other parameters that it reads.

    A filter on it is left out, since the text need not mention that.
    """
    if isinstance(items, ir.Each) and items.item == ir.Var(items.variable):
        items = items.source
    read = [term.field for term in ir.walk(items) if isinstance(term, ir.Get) and term.row == ir.Var(SELF)]
    return evaluator(items), read


def _read_parameters(kind: TaskKind) -> set[str]:
    return {name for term in (kind.request, kind.answer) if term for name in ir.variables(term)}


def _unreachable(candidate: TaskCandidate, cause: str, hint: str) -> SpecError:
    message = f"an agent cannot do the task `{candidate.plan.kind.name}`: {cause}"
    return spec_error("unreachable", candidate.plan.says_span, message, hint)
