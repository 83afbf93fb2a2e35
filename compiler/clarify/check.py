"""Checking a clarify scenario: its tasks, and the windows of its questions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from ..language import attributes, ir, syntax, types
from ..language.attributes import Attributes, Bounds, Expression, Text, Words, whole_number, whole_range
from ..language.blocks import Block, Form, at_most
from ..language.descriptions import Described, Takes, expression
from ..language.diagnostics import Report, Span, spec_error
from ..language.ir import Term
from ..language.library import LIBRARY
from ..language.typecheck import Scope
from ..tables.catalog import Catalog, TablePlan
from ..tables.check import TABLE, check_tables
from ..timeline.check import TimelineBlock
from ..timeline.forms import timeline_forms
from .episode import ROUNDS
from .model import CLUES, NO_CHANGE, ClarifyPlan, ClarifyWindow, QuestionKind
from .sample import ClarifyScenario

MAX_LOOKALIKES = 100
MAX_PAGES = 5_000

_CLUES = {CLUES: Described(CLUES, 'The phrases of the revealed fields, joined with commas and "and".')}

MAX_ROUNDS = 200
MAX_TASKS = 50
MAX_TEST = 10_000


class _Task(Attributes):
    reveal: Annotated[Words, Takes("a list of fields", names=("field",))]
    """The fields that the question reveals. Each needs `says`."""
    lookalikes: Annotated[Bounds, whole_range(1, MAX_LOOKALIKES)]
    """How many rows fit the clues, the target included."""
    answer: Annotated[Expression, expression("an expression", functions=LIBRARY)]
    """The correct answer for a row, such as its name. It is also the title of the row's page."""
    says: Annotated[Expression, expression("text", functions=_CLUES | LIBRARY)]
    """The question, which must state every revealed field."""


TASK = Form(
    'task identify(t: thing) { reveal = [colour]; lookalikes = 3..8; answer = t.name; says = "It {clues}." }',
    needs="name parameters body",
    about="A kind of question. Its one parameter is the row that the asker means, and each row of that table "
    f"is a page. The table needs `rows`, at most {MAX_PAGES:,}, or a parent that has them.",
    attributes=_Task,
    parts={"parameters": Takes("a table", names=("table",))},
)


def check_task(
    line: syntax.Declaration, catalog: Catalog, rounds: Span | None, *, sound: bool
) -> QuestionKind | None:
    """The task, unless it has errors. If the tables are not `sound`, only their types can be trusted."""
    report = catalog.scope.report
    errors_before, block = len(report), Block(line, report)
    target = stated = None
    with report.gathering():
        target = _target(line, catalog, sound)
    with report.gathering():
        stated = block.read(_Task)
    if target is None or stated is None:
        return None

    variable, plan = target
    scope = catalog.scope.having({variable: types.RowOf(plan.table.name)})
    answer = says = ir.Const("")
    with report.gathering():
        answer = _answer(stated.answer, scope, variable)
    spans = {name: attribute.value.span for name, attribute in block.written.items()}
    # The asker never knows the answer, even if its field has `says`.
    secret = answer.field if isinstance(answer, ir.Get) and answer.row == ir.Var(variable) else None
    fields = tuple(f for f in plan.table.fields if f.says and f.shown and f.name != secret)
    known = [field.name for field in fields] if sound else None
    reveal = _reveal(stated.reveal, spans["reveal"], scope, plan, known, secret)
    with report.gathering():
        says = _says(stated.says, scope, variable, reveal)
    if len(report) > errors_before:
        return None
    bounds = (int(stated.lookalikes.low), int(stated.lookalikes.high))
    spans["rounds"] = rounds or spans["lookalikes"]
    return QuestionKind(line.label.id, variable, plan.table.name, fields, reveal, bounds, answer, says, spans)


def _target(line: syntax.Declaration, catalog: Catalog, sound: bool) -> tuple[str, TablePlan]:
    """The name and the table of the task's one parameter."""
    parameters = line.parameters or ()
    if len(parameters) != 1:
        at = parameters[1].span if parameters else line.label.span
        table = next(iter(catalog.plans), "thing")
        hint = f"It is the row that the asker means: `task {line.label.id}(t: {table})`."
        raise spec_error("bad-form", at, "a clarify task takes exactly one parameter", hint)
    name, kind = parameters[0].name, parameters[0].type
    if name.id == CLUES:
        raise spec_error(
            "reserved", name.span, f"`{CLUES}` tells the revealed fields", "Choose another name."
        )
    plan = catalog.plans[attributes.one_of(kind, catalog.plans, "a table")]
    if sound and not plan.shared:
        message = f"`{plan.table.name}` has no `rows`, so there would be no pages to search"
        raise spec_error("missing", kind.span, message, "Add `rows = 400`, for instance, to the table.")
    if (plan.rows or 0) > MAX_PAGES:
        message = f"`{plan.table.name}` has {plan.rows:,} rows, and every episode carries them as pages"
        raise spec_error("too-many", kind.span, message, f"Give it at most {MAX_PAGES:,}.")
    return name.id, plan


def _answer(node: syntax.Expr, scope: Scope, variable: str) -> Term:
    term, kind = scope.infer(node)
    hint = f"Give what names the row, as in `{variable}.name`."
    if isinstance(kind, types.RowOf | types.ListOf) or kind == types.FLAG:
        raise spec_error("wrong-type", node.span, f"an answer cannot be {kind}", hint)
    if kind != types.UNKNOWN and not ir.variables(term):
        raise spec_error("constant", node.span, "this answer is the same for every row", hint)
    return term


def _reveal(
    names: Sequence[syntax.Name],
    span: Span,
    scope: Scope,
    plan: TablePlan,
    known: list[str] | None,
    secret: str | None,
) -> tuple[str, ...]:
    """`known` lists the fields that can be revealed. It is None where that cannot be told."""
    report: Report = scope.report
    if not names:
        report.error("missing", span, "this task reveals nothing", "Name a field or more that have `says`.")
    reveal: list[str] = []
    for name in names:
        with report.gathering():
            attributes.one_of(name, scope.tables[plan.table.name], f"a field of `{plan.table.name}`")
            if name.id in reveal:
                raise spec_error("duplicate", name.span, f"`{name.id}` is revealed twice", "Remove one.")
            if name.id == secret:
                raise spec_error("gives-away", name.span, f"`{name.id}` is the answer", "Do not reveal it.")
            if known is not None and name.id not in known:
                hint = f'Give the field a phrase, such as `says = "has {{{name.id}}}"`, and let it be shown.'
                raise spec_error("missing", name.span, f"`{name.id}` has no `says` to tell it by", hint)
            reveal.append(name.id)
    return tuple(reveal)


def _says(node: syntax.Expr, scope: Scope, variable: str, reveal: Sequence[str]) -> Term:
    errors_before = len(scope.report)
    term = scope.having({CLUES: types.TEXT}).check(node, types.TEXT)
    if len(scope.report) == errors_before and CLUES not in ir.variables(term):
        read = list(ir.walk(term))
        for name in reveal:
            if ir.Get(ir.Var(variable), name) not in read:
                hint = f"Put `{{{CLUES}}}` in it: that tells every revealed field."
                raise spec_error("missing", node.span, f"this question does not tell `{name}`", hint)
    return term


class _ClarifyAttributes(Attributes):
    domain: Text = "general"
    """A label to break scores down by."""
    role: Text = ""
    """The text that opens the agent's system prompt."""
    rounds: Annotated[int, whole_number(1, MAX_ROUNDS)] = ROUNDS
    """How many rounds the agent has for each question."""


class _ClarifyWindowAttributes(Attributes):
    test: Annotated[int, whole_number(1, MAX_TEST)]
    """How many questions the window has. Each is an episode."""
    tasks: Annotated[Words, Takes("a list of tasks", names=("task",))] | None = None
    """The tasks that alternate in this window. By default, all of them."""


_WINDOW = Form(
    "window all { test = 100 }",
    about="A group of questions. A window only labels them.",
    attributes=_ClarifyWindowAttributes,
)
_TIMELINE = Form(
    "timeline { window all { test = 100 } }",
    needs="body",
    may="",
    about="The windows of questions. It has no `change`.",
    forms=timeline_forms(_WINDOW),
)
SCENARIO = Form(
    "scenario name: clarify { … }",
    about="A question fits several rows of a table, and the agent searches and asks until it knows which is "
    "meant.",
    attributes=_ClarifyAttributes,
    forms={"table": TABLE, "task": TASK, "timeline": _TIMELINE},
)


def check(scenario: syntax.Declaration, report: Report) -> ClarifyScenario | None:
    """The checked scenario. None if it has errors, which go to the report, or if it is only a base."""
    errors_before = len(report)
    block = Block(scenario, report, SCENARIO.forms)
    well_formed = len(report) == errors_before
    stated = block.read_or_default(_ClarifyAttributes)
    before = len(report)
    catalog = check_tables(block.all("table"), report)
    sound = len(report) == before
    rounds = block.written["rounds"].value.span if "rounds" in block.written else None
    tasks = {
        line.label.id: check_task(line, catalog, rounds, sound=sound)
        for line in at_most(MAX_TASKS, block.all("task"))
    }
    if not block.all("timeline"):
        return None
    if not tasks and well_formed:
        hint = f"Add one: `{TASK.example}`."
        report.error("missing", scenario.label.span, f"`{scenario.title}` has no task", hint)
    windows = _windows(block.all("timeline")[0], list(tasks), report)
    if len(report) > errors_before:
        return None
    checked = {name: task for name, task in tasks.items() if task}
    plan = ClarifyPlan(stated.domain, stated.role, stated.rounds, catalog, checked, windows)
    return ClarifyScenario(plan, scenario.label.id)


def _windows(timeline: syntax.Declaration, tasks: list[str], report: Report) -> tuple[ClarifyWindow, ...]:
    block, windows = TimelineBlock(timeline, report, _WINDOW.example), []
    block.read_or_default(Attributes)
    for change in block.all("change"):
        message = "a clarify timeline has no changes"
        report.error("misplaced", change.kind.span, message, f"Remove it: {NO_CHANGE}.")
    if not block.all("change"):
        block.require_window()
    for line in block.windows:
        with report.gathering():
            windows.append(_window(Block(line, report), tasks))
    return tuple(windows)


def _window(block: Block, tasks: list[str]) -> ClarifyWindow:
    stated = block.read(_ClarifyWindowAttributes)
    if stated.tasks == ():
        hint = "Name some, or remove `tasks` to have them all."
        raise spec_error("missing", block.written["tasks"].value.span, "this window has no task", hint)
    named = [attributes.one_of(name, tasks, "a task") for name in stated.tasks or ()]
    return ClarifyWindow(block.owner.label.id, stated.test, tuple(named or tasks))
