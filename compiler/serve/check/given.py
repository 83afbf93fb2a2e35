"""Reads the file of `tasks = file("…")`. `survey` holds them to the rules."""

from __future__ import annotations

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any

from msgspec import structs

from ...errors import InputError, suggest
from ...language import syntax
from ...language.diagnostics import Diagnostic, Report, spec_error
from ...language.ir import variables
from ...tables.columns import AmbiguousCell, BadCell, FileColumn
from ...tables.extract import keep, read_file
from ...tables.from_file import read_rows
from ...tables.json_cells import WrongCell, read_cell, read_row
from ...tables.schema import Cell, Kind, StoredRow
from ...tables.tabular import InputRow, plain
from ...tables.workbook import PlainNumber
from ..episode import SAY, DueVerdict, GivenCall, Intended, ServeTask, Visible
from ..model import QUOTAS, GivenTask, GivenTasks, ServePlan
from ..sample.given import TASK_HINT, GivenLabeler, kind_name, read_call
from ..sample.timeline import resolved_plans
from ..world.labeling import WindowPolicies
from ..world.workspace import World
from .rules import idle_rules

_COLUMNS = ("text", "calls", "answer", "request", "rows", "hidden", "id", "brief", "tell", "ignore_verdicts")
_SCORING_COLUMNS = ("calls", "answer", "request", "hidden", "brief", "tell", "ignore_verdicts")
_LIKE_A_TYPO = 0.8
_SURVEYED = 400
"""Timelines are sampled until about so many tasks have been tried."""
_NUMBER = re.compile(r"[-−]?[$€£¥]? ?(0|0[.,]\d+|[1-9][\d.,' ]*) ?[$€£¥]?|-?\d\.\d+[eE][+-]\d+")
"""What may be a number. A leading zero or a word marks a code, which stays text."""


def with_given_tasks(
    plan: ServePlan, node: syntax.Expr, reasons: Sequence[str] | None, report: Report
) -> ServePlan:
    """`reasons` are those that the scenario declares, if it does."""
    if not isinstance(node, syntax.File):
        hint = 'Write `tasks = file("tasks.jsonl")`.'
        raise spec_error("wrong-type", node.span, f"`{node.span.text[:60]}` is not a file", hint)
    if plan.sampling == "shuffled":
        message = (
            "given tasks are drawn or keep the order of their file, so `sampling = shuffled` cannot apply"
        )
        raise spec_error("misplaced", node.span, message, "Shuffle the file, and remove `sampling`.")
    for window in (window for window in plan.windows if window.hidden is not None):
        report.warn("no-quota", window.hidden_span, "given tasks have no quotas", "Remove `hidden`.")
    try:
        entries = read_rows(node.path, read_file(node, ("text",)))
    except InputError as error:
        raise spec_error("bad-data", node.span, str(error).rstrip("."), TASK_HINT) from None
    keep(node, entries, *_COLUMNS)
    reader, tasks = _TaskReader(plan.visible, reasons, bool(plan.hidden.rules)), []
    for entry in entries:
        try:
            tasks.append(reader.read(entry))
        except (WrongCell, InputError) as error:
            placed = entry.error(str(error)) if isinstance(error, WrongCell) else error
            report.error("bad-data", node.span, str(placed).rstrip("."), TASK_HINT)
            # An empty task keeps the others in their windows, so that their faults are found too.
            intended = None if entry.values.get("request") and not entry.values.get("calls") else Intended()
            tasks.append(GivenTask("", ServeTask(kind_name(None), "", {}, id=" "), intended, None, None))
    are_drawn = plan.sampling == QUOTAS and not all(each.intended for each in tasks)
    intended = {each.task.id: each.intended for each in tasks if each.intended and each.task.is_replayed}
    briefs = {each.task.id: each.brief for each in tasks if each.brief}
    hidden = structs.replace(plan.hidden, intended=intended, briefs=briefs)
    plan = replace(plan, hidden=hidden, given=GivenTasks(tuple(tasks), node.span, are_drawn))
    if report:
        with report.gathering():
            survey(plan)
    return plan


def survey(plan: ServePlan) -> list[Diagnostic]:
    """Put the tasks to the rules of several sampled timelines. Raises all faults, and gives warnings."""
    assert plan.given
    report, tasks, rng = Report(), dict(enumerate(plan.given.tasks)), Random(0)
    deciding: set[str] = set()
    altering: dict[tuple[int, str], bool] = {}
    for resolved in islice(resolved_plans(plan, rng), _SURVEYED // len(tasks) + 1):
        labeler = GivenLabeler(resolved, plan.given, rng)
        for index, window in enumerate(resolved.hidden.windows):
            policies, causes = WindowPolicies(labeler.visible, resolved.hidden, index), set()
            for position in filter(tasks.__contains__, labeler.positions(index)):
                with report.gathering():
                    each = tasks.pop(position)  # A bad task stays out, and so is named once.
                    labeled = labeler.label(each, policies)
                    tasks[position] = each
                    deciding.update(labeled.tag.components)
                    causes.update(labeled.changed_by)
            causes.update(*(variables(rule.when) for rule in plan.hidden.rules if rule.name in causes))
            causes.update(*(action.params for action in plan.visible.actions))
            for name in (edit.name for edit in window.edits if edit.verb != "restore"):
                altering[index, name] = altering.get((index, name)) or name in causes
    report.raise_if_any()
    for index, name in (change for change, alters in altering.items() if not alters):
        message = f"the change of `{name}` alters no task of `{plan.hidden.windows[index].name}`"
        span = plan.windows[index].change or plan.given.span
        report.warn("idle-change", span, message, "Add tasks with a `request` that turns on it.")
    return report.warnings + idle_rules(plan, deciding)


class _TaskReader:
    def __init__(self, visible: Visible, reasons: Sequence[str] | None, has_rules: bool) -> None:
        self._world, self._reasons, self._has_rules = World(visible), reasons, has_rules
        self._ids: set[str] = set()

    def read(self, entry: InputRow) -> GivenTask:
        """Raises `WrongCell` or `InputError`."""
        id = entry.optional("id") or f"line {entry.line}"
        if id in self._ids:
            raise WrongCell(f"the id `{id}` is that of another task too")
        self._ids.add(id)
        if not {"request", "calls", "answer", "tell"} & entry.values.keys():
            raise WrongCell(f"it has no `request`, `calls` or `answer`. It can have {', '.join(_COLUMNS)}")
        _refuse_misspelt_columns(entry)

        calls, verdicts = [], []
        for tool, arguments in map(_call, _listed(entry, "calls")):
            if tool in self._world.visible.verdicts:
                verdicts.append(self._verdict(tool, arguments))
            else:
                calls.append(read_call(self._world, tool, arguments))
        answer_kind, answer = _answer(entry)
        request = tuple(self._line(line) for line in _listed(entry, "request"))
        is_open = bool(request) and _structure(entry, "calls") is None
        if not request and not verdicts:
            request = tuple((call,) for call in calls)
        rows = tuple(self._rows(_structure(entry, "rows") or {}))
        text, tell, is_lenient = entry.required("text"), _facts(entry), bool(_flag(entry, "ignore_verdicts"))
        task = ServeTask(kind_name(answer_kind), text, {}, rows, id, tell=tell, ignores_verdicts=is_lenient)
        if is_open or (request and self._has_rules):
            task = structs.replace(task, request=request, answer=answer)
        brief, world = entry.optional("brief"), self._world
        if (brief or task.tell) and SAY in (*world.tools, *world.actions, *world.visible.verdicts):
            raise WrongCell(f"the agent talks to its customer with `{SAY}`, so rename the scenario's `{SAY}`")
        intended = None if is_open else Intended(tuple(calls), tuple(verdicts), answer)
        place = f"{entry.path}:{entry.line}"
        return GivenTask(place, task, intended, answer_kind, _flag(entry, "hidden"), brief)

    def _line(self, line: Any) -> tuple[GivenCall, ...]:
        """A line of a request is a call, or a list of alternatives."""
        alternatives = line if isinstance(line, list) and line else [line]
        return tuple(read_call(self._world, *_call(call)) for call in alternatives)

    def _verdict(self, verdict: str, arguments: dict[str, Any]) -> DueVerdict:
        given = arguments.get("reason")
        reasons = given if isinstance(given, list) else [given]
        if not reasons or not all(isinstance(reason, str) and reason for reason in reasons):
            raise WrongCell(f"`{verdict}` needs a `reason`, or a list of those that are right")
        for reason in reasons:
            if self._reasons is not None and reason not in self._reasons:
                raise WrongCell(f"`{reason}` is not among the `reasons`")
        return DueVerdict(verdict, tuple(map(str, reasons)))

    def _rows(self, by_table: Any) -> Iterator[StoredRow]:
        tables = {table.name: table for table in self._world.visible.tables if table.given}
        if not isinstance(by_table, dict):
            raise WrongCell('`rows` must be an object with a list for each table: {"order": [{…}]}')
        for name, rows in by_table.items():
            if name not in tables:
                raise WrongCell(f"`{name}` is not a table with a `key`. {suggest(name, tables).rstrip('.')}")
            if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
                raise WrongCell(f"`rows.{name}` must be a list of objects")
            yield from (read_row(tables[name], row) for row in rows)


def _refuse_misspelt_columns(entry: InputRow) -> None:
    """A file may have columns of its own. But ignoring a misspelt one of ours would change the scores."""
    others = [name for name in entry.values if name not in _COLUMNS]
    for name in _SCORING_COLUMNS:
        if name in entry.values:
            continue
        for typo in difflib.get_close_matches(name, others, n=1, cutoff=_LIKE_A_TYPO):
            raise WrongCell(f"`{typo}` would be ignored. Rename it to `{name}`, or to something less like it")


def _call(given: Any) -> tuple[str, dict[str, Any]]:
    match given:
        case {"tool": str(tool), "arguments": dict(arguments)}:
            return tool, arguments
        case {"tool": str(tool), **rest} if not rest:
            return tool, {}
    raise WrongCell('a call is written {"tool": "name", "arguments": {…}}')


def _answer(entry: InputRow) -> tuple[Kind | None, Cell]:
    given = entry.values.get("answer")
    if isinstance(given, bool):
        return Kind("flag"), given
    text = entry.optional("answer")
    if not text:
        return None, None
    is_stored_as_number = isinstance(given, PlainNumber) and not re.match(r"0\d", given)
    if is_stored_as_number or _NUMBER.fullmatch(unicodedata.normalize("NFKC", text)):
        try:
            (number,) = FileColumn([entry], "answer", "answer", rounded=True).cells(Kind("decimal"))
        except AmbiguousCell:
            hint = "Write it with no thousands separator, and with at most two decimal places"
            raise WrongCell(f"the `answer` {text} can be read as two numbers. {hint}") from None
        except BadCell:
            pass  # It is text after all, such as a date or a version.
        else:
            if abs(float(str(number))) < 0.1 and re.search(r"[.,]\d\d0{0,6}[1-9]|[eE]-", text):
                raise WrongCell(f"the `answer` {text} would be rounded to {number}. Ask for a finer unit")
            return Kind("decimal"), number
    return Kind("text"), read_cell(Kind("text"), text, "answer")


def _facts(entry: InputRow) -> tuple[str, ...]:
    facts = _listed(entry, "tell")
    if any(
        isinstance(fact, bool | list | dict | None) or not re.search(r"[^\W_]", str(fact)) for fact in facts
    ):
        raise WrongCell("each fact in `tell` is a number or some words")
    return tuple(map(str, facts))


def _flag(entry: InputRow, name: str) -> bool | None:
    cell = read_cell(Kind("flag", optional=True), _structure(entry, name), name)
    return None if cell is None else bool(cell)


def _listed(entry: InputRow, name: str) -> list[Any]:
    given = _structure(entry, name)
    if not isinstance(given, list | None):
        raise WrongCell(f"`{name}` must be a list")
    return given or []


def _structure(entry: InputRow, name: str) -> Any:
    """A column as JSON data. In a CSV file or a workbook, it is JSON in the cell."""
    given = entry.values.get(name)
    if not isinstance(given, str):
        return plain(given)
    text = entry.optional(name)
    try:
        return json.loads(text.lower() if name in ("hidden", "ignore_verdicts") else text) if text else None
    except (ValueError, RecursionError) as error:
        raise WrongCell(f"`{name}` is not valid JSON: {error}") from None
