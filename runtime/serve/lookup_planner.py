"""The lookups that lead from a task's text to the rows that decide it, for agents that cannot read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...compiler.language.evaluate import EvaluationError, written
from ...compiler.serve.episode import ServeTask, TableTool
from ...compiler.serve.outcome import Referee, TaskCase
from ...compiler.serve.policy import Policy
from ...compiler.serve.world import ActionCall
from ...compiler.tables.rows import Row, Rows


def lookups(referee: Referee, task: ServeTask, policy: Policy) -> list[ActionCall]:
    """Each uses only values from the text and ids that an earlier one showed."""
    rows = referee.world.rows_of(task)
    with rows.watching(shallow=True) as reads:
        case = referee.case(task, rows)
        case.consider(policy)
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

    tools = referee.world.visible.tools
    paths = _Paths(rows, tools, task.text, [*needed, *acted_on, *filter(rows.__contains__, subjects)])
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
