"""Tasks that come with their intended calls, from a spec's file or from an importer.

They are laid along the timeline in the order of their file. A task whose request is known is put to the
rules. They must call for just what the file intends, and from then on it is tagged and judged like a sampled
one. Any other is judged by replaying its intended calls.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from ...errors import suggest
from ...language.diagnostics import spec_error
from ...language.evaluate import EvaluationError
from ...scenario import SampleKey
from ...tables.json_cells import WrongCell, read_arguments, references
from ...tables.sample import RowSampler
from ...tables.schema import Kind
from ..episode import GivenCall, Intended, ServeEpisode, ServeTask, Tag, TaskKind, Visible
from ..model import GivenTask, GivenTasks, ServePlan
from ..world.documents import with_rule_documents
from ..world.labeling import WindowPolicies
from ..world.outcome import Outcome, Referee, describe_outcome
from ..world.policy import documented
from ..world.workspace import ToolError, World

TASK_HINT = "Repair that task. The manual has the form under `Given tasks`."


def kind_name(answer: Kind | None) -> str:
    return "given" if answer is None else f"given_{answer.name}"


def answer_kinds(answers: Iterable[Kind]) -> tuple[TaskKind, ...]:
    """Given tasks have one kind for each type of answer, and one for none."""
    return tuple(TaskKind(kind_name(kind), (), answer_kind=kind, ordered=True) for kind in (None, *answers))


def read_call(world: World, name: str, arguments: Mapping[str, Any]) -> GivenCall:
    """A call of an action, as JSON gives it. Raises `WrongCell`."""
    if name not in world.actions:
        raise WrongCell(f"there is no action `{name[:60]}`. {suggest(name, world.actions).rstrip('.')}")
    try:
        return GivenCall(name, read_arguments({p.name: p.kind for p in world.parameters(name)}, arguments))
    except WrongCell as error:
        raise WrongCell(f"in `{name}`, {error}") from None


def replay(world: World, task: ServeTask, intended: Intended) -> tuple[str, ...]:
    """What the intended calls change. Raises `WrongCell` if one of them fails."""
    workspace = world.open(task)
    for call in intended.calls:
        try:
            workspace.apply(call.action, call.arguments)
        except ToolError as error:
            raise WrongCell(f"the intended call of `{call.action}` fails: {str(error).rstrip('.')}") from None
    return workspace.changes()


def given_episode(plan: ServePlan, given: GivenTasks, rows: RowSampler, key: SampleKey) -> ServeEpisode:
    sizes = [window.serve + window.test for window in plan.hidden.windows]
    if sum(sizes) != len(given.tasks):
        message = f"the file has {len(given.tasks):,} tasks, and the timeline {sum(sizes):,}"
        hint = "Make the counts agree. Each window takes its serving tasks, and then its tests."
        raise spec_error("out-of-range", given.span, message, hint)
    visible = _visible(plan, given, rows)
    referee, tasks, tags = Referee(World(visible)), iter(given.tasks), []
    for window, size in enumerate(sizes):
        policies = WindowPolicies(visible, plan.hidden, window)
        for _, each in zip(range(size), tasks, strict=False):
            try:
                tags.append(_tag(each, referee, policies))
            except (WrongCell, EvaluationError) as error:
                raise spec_error("bad-data", given.span, f"{each.place}: {error}", TASK_HINT) from None
    intended = {each.task.id: each.intended for each in given.tasks if each.task.is_replayed}
    hidden = replace(plan.hidden, tags=tuple(tags), intended=intended)
    return ServeEpisode(
        id=key.id, scenario=plan.name, labels=plan.labels, certificate={}, visible=visible, hidden=hidden
    )


def _visible(plan: ServePlan, given: GivenTasks, rows: RowSampler) -> Visible:
    visible = plan.visible
    due = {reason for each in given.tasks for verdict in each.intended.verdicts for reason in verdict.reasons}
    if not due <= set(visible.reasons):
        visible = replace(visible, reasons=tuple(sorted(due | set(visible.reasons))))
    if plan.hidden.rules:
        visible = replace(visible, documents=with_rule_documents(visible.documents, documented(visible)))
    return replace(
        visible,
        kinds=answer_kinds(dict.fromkeys(each.answer_kind for each in given.tasks if each.answer_kind)),
        rows=tuple(rows.shared.own.values()),
        tasks=tuple(each.task for each in given.tasks),
    )


def _tag(given: GivenTask, referee: Referee, policies: WindowPolicies) -> Tag:
    _check_rows(given.task, referee.world)
    changes = replay(referee.world.under(policies.truth.values), given.task, given.intended)
    if given.task.is_replayed:
        return Tag(hidden=given.hidden, changed=None)
    labeled = policies.judge(referee.case(given.task))
    ruled = labeled.outcome
    if ruled.flaw:
        raise WrongCell(ruled.flaw)
    if ruled.changes != changes or not _same_verdicts(ruled, given):
        raise WrongCell(f"its `calls` are not what the rules in force call for: {describe_outcome(ruled)}")
    return labeled.tag


def _same_verdicts(ruled: Outcome, given: GivenTask) -> bool:
    """The file need not name what each verdict is about, so they are compared in order."""
    intended = given.intended.verdicts
    return len(intended) == len(ruled.verdicts) and all(
        ours.verdict == theirs.verdict and set(ours.reasons) <= set(theirs.reasons)
        for ours, theirs in zip(intended, ruled.verdicts, strict=True)
    )


def _check_rows(task: ServeTask, world: World) -> None:
    """A task's rows have ids of their own, and whatever they or its request name is there."""
    rows = world.rows_of(task)
    if len(rows.own) < len(task.rows) or any(id in world.shared for id in rows.own):
        raise WrongCell("two rows have the same id")
    cells = [
        (field.kind, row.cells.get(field.name))
        for row in task.rows
        for field in world.schema.tables[row.table].fields
    ]
    for call in (call for line in task.request for call in line):
        cells += ((p.kind, call.arguments[p.name]) for p in world.parameters(call.action))
    for kind, cell in cells:
        for table, id in references(kind, cell):
            if id not in rows or rows.record(id).table != table:
                raise WrongCell(f"there is no {table} with the id `{id}`")
