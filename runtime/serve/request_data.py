"""A request as data, for an agent or a method that sets `request_as_data`.

It stands for what a perfect reader would get from the task's text and the documents. It is built from the
visible half of an episode alone, and even that is cut down: there are no other tasks, no rows that a tool
would show, no ranges that rows are sampled from, and no param that the documents do not give.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from ...compiler.language import ir
from ...compiler.language.evaluate import EvaluationError, written
from ...compiler.serve.episode import ServeAction, ServeTask, TableTool, TaskKind, Visible
from ...compiler.serve.world.outcome import Referee, TaskCase
from ...compiler.serve.world.policy import Policy, documented
from ...compiler.serve.world.workspace import ActionCall, World
from ...compiler.tables.rows import Row, Rows
from ...compiler.tables.schema import Cell, StoredRow, Table

LABEL = "label"
"""The verdict of a rule that gives a label."""


class Handbook:
    """The documents as data. All tasks of a stream share one.

    `visible` has the documented rules and params, the verdicts and reasons, the kinds of task, and the
    declarations of tables, tools and actions.
    """

    def __init__(self, whole: Visible) -> None:
        actions = whole.actions
        if not any(kind.ordered for kind in whole.kinds):  # only then does a line depend on what another did
            actions = tuple(replace(each, steps=each.checks, result=None) for each in actions)
        terms = list(ir.terms_in((whole.rules, whole.kinds, actions)))
        params = {name for term in terms for name in ir.variables(term)}
        fields = _fields_read(terms, whole.tables)
        # A label's rules are unknown. They can be learned as those of an action, with the labels as reasons.
        labelled = [kind for kind in whole.kinds if kind.labels]
        actions += tuple(ServeAction(kind.name, kind.parameters) for kind in labelled)
        self.visible = Visible(
            role=whole.role,
            documents=whole.documents,
            verdicts=whole.verdicts + (LABEL,) * bool(labelled),
            reasons=(*whole.reasons, *(written(label) for kind in labelled for label in kind.labels[1:])),
            tables=tuple(_as_shown(table, fields) for table in whole.tables),
            tools=whole.tools,
            actions=actions,
            rules=whole.rules,
            values={name: term for name, term in whole.values.items() if name in params},
            kinds=whole.kinds,
        )

    @cached_property
    def policy(self) -> Policy:
        """The documented policy."""
        return documented(self.visible)

    @cached_property
    def referee(self) -> Referee:
        """Works out what a policy calls for, from rows that its caller supplies."""
        return Referee(World(self.visible))


@dataclass(frozen=True)
class RequestData:
    """What a task asks for. It is `turn.request` for an agent, and `record.request` for a method."""

    handbook: Handbook
    kind: TaskKind
    """The task's declaration, with the expression of its answer if it has one."""
    arguments: dict[str, Cell]
    """The values of its parameters. A row is its id."""
    lines: tuple[tuple[ActionCall, ...], ...] = ()
    """The calls that it asks for: each line with its alternatives, best first."""
    lookups: tuple[ActionCall, ...] = ()
    """The calls that show the rows which it is about. They are the same under any policy in force."""
    stated: tuple[StoredRow, ...] = ()
    """The cells that its text gives and no tool shows."""
    answer: Cell = None
    """What a given task with a request asks to be told."""
    tell: tuple[str, ...] = ()
    """What its customer would ask to be told, if rules judge it."""


def request_data(handbook: Handbook, referee: Referee, task: ServeTask) -> RequestData:
    """A task as data. The `referee` is that of the whole world, with its rows."""
    kind = referee.kinds[task.kind]
    if kind.pitch:
        return RequestData(handbook, kind, dict(task.arguments))
    lookups, shown = survey(referee, task, handbook.policy)
    case, reads = _considered(referee, task, handbook.policy)
    lines = tuple(map(tuple, case.lines))
    stated = tuple(_stated(case.rows, task.text, shown, reads))
    tell = task.tell if task.request else ()
    return RequestData(handbook, kind, dict(task.arguments), lines, tuple(lookups), stated, task.answer, tell)


def _stated(rows: Rows, text: str, shown: set[str], reads: list[tuple[str, str]]) -> Iterator[StoredRow]:
    """Of the cells that no lookup shows, those that the text quotes and those that the documents need.

    The certificate has verified that the text gives the latter, in whatever words.
    """
    for id in dict.fromkeys([*rows.own, *(id for id, _ in reads)]):
        table = rows.record(id).table
        cells = {}
        for field in rows.schema.tables[table].fields:
            is_shown = field.shown and id in shown
            if is_shown or (field.computed and not field.shown):
                continue
            # A row that the text does not name could share a value with it only by coincidence.
            is_named = id in text and not field.kind.target
            if (id, field.name) in reads or (is_named and _quotes(text, Row(rows, id)[field.name])):
                cells[field.name] = Row(rows, id).cell(field)
        if cells:
            yield StoredRow(table, id, cells)


def _quotes(text: str, value: object) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(written(value))}(?!\w|\.\d)", text) is not None


def _fields_read(terms: list[ir.Term], tables: tuple[Table, ...]) -> set[str]:
    """The names of the fields that some terms read, also by way of computed fields that no tool shows."""
    unshown = [field for table in tables for field in table.fields if not field.shown]
    names: set[str] = set()
    waiting = list(terms)
    while waiting:
        read = {term.field for term in ir.walk(waiting.pop()) if isinstance(term, ir.Get)}
        waiting += [field.computed for field in unshown if field.computed and field.name in read - names]
        names |= read
    return names


def _as_shown(table: Table, read: set[str]) -> Table:
    """A table whose cells are what tools show. A formula stays only where the documents depend on it."""
    fields = []
    for field in table.fields:
        formula = None if field.shown else field.computed
        if formula is None or field.name in read:
            kind = replace(field.kind, bounds=None)
            fields.append(replace(field, kind=kind, computed=formula, fixed=None, says=None))
    return replace(table, fields=tuple(fields))


def _considered(referee: Referee, task: ServeTask, policy: Policy) -> tuple[TaskCase, list[tuple[str, str]]]:
    """A task, and the cells that a policy reads to decide it."""
    rows = referee.world.rows_of(task)
    with rows.watching(shallow=True) as reads:
        case = referee.case(task, rows)
        case.consider(policy)
    return case, reads


def lookups(referee: Referee, task: ServeTask, policy: Policy) -> list[ActionCall]:
    """Each uses only values from the text and ids that an earlier one showed."""
    case, reads = _considered(referee, task, policy)
    return _plan(referee, task, case, [id for id, _ in reads])[0]


def survey(referee: Referee, task: ServeTask, documented: Policy) -> tuple[list[ActionCall], set[str]]:
    """The lookups of an agent that cannot know which rows the real rules read, and the ids that they show.

    They show the rows that the task's calls take or a documented rule reads, and all that those refer to.
    """
    rows = referee.world.rows_of(task)
    with rows.watching(shallow=True) as reads:
        case = referee.case(task, rows)
        calls = [call for line in case.lines for call in line]
        for policy in (documented, Policy((), documented.terms)):
            decisions, _ = case.consider(policy)
            calls += (decision.call for line in decisions for decision in line)
        for call in calls:
            for rule in documented.rules.values():
                if call.action in rule.actions:
                    with suppress(EvaluationError):  # it may rely on an earlier rule
                        documented.holds(rule.name, case.values(call))
    return _plan(referee, task, case, _with_referenced(rows, [*case.ids(calls), *(id for id, _ in reads)]))


def _plan(
    referee: Referee, task: ServeTask, case: TaskCase, needed: list[str]
) -> tuple[list[ActionCall], set[str]]:
    """The calls that show the needed rows, and the ids of all related rows that they show."""
    rows = case.rows
    acted_on = [id for line in case.lines for id in case.ids(line)]
    cells = ((p.kind.target, task.arguments[p.name]) for p in case.kind.parameters if p.kind.target)
    subjects = {
        str(id): table for table, cell in cells for id in (cell if isinstance(cell, tuple) else [cell])
    }

    if case.kind.labels:
        needed = _with_referenced(rows, list(subjects))

    tools = referee.world.visible.tools
    text = " ".join([task.text, *acted_on]) if task.id else task.text  # Its author vouches for the ids.
    paths = _Paths(rows, tools, text, [*needed, *acted_on, *filter(rows.__contains__, subjects)])
    calls = [call for id in needed for call in paths.seen.get(id, ())]
    calls += (call for id in acted_on for call in paths.known.get(id, ()))
    for id, table in subjects.items():
        if id not in rows and id in task.text:  # only a lookup shows that it is missing
            by_id = next((tool for tool in tools if tool.table == table and not tool.keys), None)
            if by_id:
                calls.append(ActionCall(by_id.name, {"id": id}))
    shown = {id for id, path in paths.seen.items() if path[-1] in calls}
    return list({repr(call): call for call in calls}.values()), shown


def _with_referenced(rows: Rows, ids: list[str]) -> list[str]:
    related = list(dict.fromkeys(ids))
    for id in related:
        row = Row(rows, id)
        referred = (row[field.name].id for field in row.table.fields if field.kind.table and row[field.name])
        related += [other for other in dict.fromkeys(referred) if other not in related]
    return related


class _Paths:
    """For some rows and those they refer to: the calls that make each id `known`, and each row `seen`."""

    def __init__(self, rows: Rows, tools: Iterable[TableTool], text: str, ids: Iterable[str]) -> None:
        self._rows, self._text = rows, text
        related = _with_referenced(rows, [*ids, *rows.own])
        self.known: dict[str, list[ActionCall]] = {id: [] for id in related if id in text}
        self.seen: dict[str, list[ActionCall]] = {}
        options = [
            (Row(rows, id), tool) for id in related for tool in tools if tool.table == rows.record(id).table
        ]
        # Seeing a row reveals more ids, so repeat until no more rows can be reached.
        while True:
            paths = [(row, self._path(row, tool)) for row, tool in options if row.id not in self.seen]
            found = [(row, path) for row, path in paths if path]
            if not found:
                break
            # A row that its parent's lookup shows needs no call of its own.
            for row, path in sorted(found, key=lambda each: (len(each[1]), bool(each[0].table.parent))):
                self._see(row, path)

    def _path(self, row: Row, tool: TableTool) -> list[ActionCall] | None:
        """The calls that end with this tool showing this row. None if its keys are not known yet."""
        if not tool.keys:
            if row.id not in self.known:
                return None
            return [*self.known[row.id], ActionCall(tool.name, {"id": row.id})]
        path, fields = [], [self._rows.schema.fields[tool.table][key] for key in tool.keys]
        for field in fields:
            value = row[field.name]
            if isinstance(value, Row) and value.id in self.known:
                path += self.known[value.id]
            elif field.kind.name not in ("choice", "flag") and written(value) not in self._text:
                return None
        return [*path, ActionCall(tool.name, {field.name: row.cell(field) for field in fields})]

    def _see(self, row: Row, path: list[ActionCall]) -> None:
        if row.id not in self.seen:
            self.seen[row.id] = path
            self.known.setdefault(row.id, path)
            for other, inline in _shown_rows(row):
                self.known.setdefault(other.id, path)
                if inline:
                    self._see(other, path)


def _shown_rows(row: Row) -> Iterator[tuple[Row, bool]]:
    """The rows that a row's view names, each with whether it is shown in full or only by its id."""
    for field in row.table.fields:
        if field.shown and field.kind.target and row[field.name] is not None:
            others = row[field.name] if field.kind.item else [row[field.name]]
            yield from ((other, field.many) for other in others)
