"""A request as data, for an agent or a method that sets `request_as_data`.

It stands for what a perfect reader would get from the task's text and the documents. It is built from the
visible half of an episode alone, and even that is cut down: there are no other tasks, no rows that a tool
would show, no ranges that rows are sampled from, and no param that the documents do not give.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct
from msgspec.structs import astuple, replace

from ...compiler.language import ir
from ...compiler.language.evaluate import written
from ...compiler.serve.episode import ServeTask, TaskKind, Visible
from ...compiler.serve.outcome import Referee
from ...compiler.serve.policy import Policy, documented
from ...compiler.serve.world import ActionCall, World
from ...compiler.tables.rows import Row, Rows
from ...compiler.tables.schema import Cell, StoredRow, Table
from .lookup_planner import survey


class Handbook:
    """The documents as data. All tasks of a stream share one.

    `visible` has the documented rules and params, the verdicts and reasons, the kinds of task, and the
    declarations of tables, tools and actions.
    """

    def __init__(self, whole: Visible) -> None:
        actions = whole.actions
        if not any(kind.ordered for kind in whole.kinds):  # only then does a line depend on what another did
            actions = tuple(replace(each, assignments=(), creations=(), result=None) for each in actions)
        terms = list(_terms_in((whole.rules, whole.kinds, actions)))
        params = {name for term in terms for name in ir.variables(term)}
        fields = _fields_read(terms, whole.tables)
        self.visible = Visible(
            role=whole.role,
            documents=whole.documents,
            verdicts=whole.verdicts,
            reasons=whole.reasons,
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


def request_data(handbook: Handbook, referee: Referee, task: ServeTask) -> RequestData:
    """A task as data. The `referee` is that of the whole world, with its rows."""
    kind = referee.kinds[task.kind]
    if kind.pitch:
        return RequestData(handbook, kind, dict(task.arguments))
    lookups, shown = survey(referee, task, handbook.policy)
    rows = referee.world.rows_of(task)
    with rows.watching(shallow=True) as reads:
        case = referee.case(task, rows)
        case.consider(handbook.policy)
    lines = tuple(map(tuple, case.lines))
    stated = tuple(_stated(rows, task.text, shown, reads))
    return RequestData(handbook, kind, dict(task.arguments), lines, tuple(lookups), stated)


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


def _terms_in(part: object) -> Iterator[ir.Term]:
    if isinstance(part, ir.Term):
        yield part
    elif isinstance(part, Struct | tuple):
        for inner in astuple(part) if isinstance(part, Struct) else part:
            yield from _terms_in(inner)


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
