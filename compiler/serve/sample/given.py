"""Tasks that come whole, from a spec's file or from an importer.

A task whose request is known is put to the rules, and from then on is tagged and judged like a sampled one.
If the file has its `calls` too, the rules must call for just those. Any other task is judged by replaying its
calls.

The windows take the tasks in order, unless the file leaves outcomes to the rules. Then each window draws from
them all, for a pair of timelines. No task can be adjusted, so it is the pair that is chosen to fit the tasks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice, permutations, product
from random import Random
from typing import Any

from msgspec.structs import replace

from ...errors import suggest
from ...language.diagnostics import spec_error
from ...language.evaluate import EvaluationError
from ...scenario import SampleKey
from ...tables.json_cells import WrongCell, read_arguments, references
from ...tables.sample import RowSampler
from ...tables.schema import Kind
from ..episode import GivenCall, Hidden, Intended, ServeTask, ServeWindow, Tag, TaskKind, Visible
from ..model import GivenTask, GivenTasks, ServePlan
from ..world.documents import with_rule_documents
from ..world.labeling import LabeledTask, WindowPolicies
from ..world.outcome import Outcome, Referee, describe_outcome
from ..world.policy import documented
from ..world.workspace import ToolError, World
from .pair import COMPARED, alike_pairs
from .rejection import SampledTask
from .timeline import check_wording, resolved_plans

TASK_HINT = "Repair that task. The manual has the form under `Given tasks`."

_SERVING_SIDES = (0, 1, None)
_TEST_SIDES = (0, 1) * 8 + (None,)
"""The turns that the sides take. A test on neither can be answered without a score, so it is rare."""
_TRIED = 50
"""On how many tasks the pairs are compared."""
_PLENTY = 4
"""More tasks on a side make a pair no better, or every episode would have the extremes of each range."""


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


def given_stream(
    plan: ServePlan, given: GivenTasks, key: SampleKey
) -> tuple[Visible, Sequence[Hidden], list[SampledTask]]:
    """The world, the timelines that a coin may choose between, and the tasks."""
    rng = key.stream("timeline")
    plan = next(resolved_plans(plan, rng))
    labeler = GivenLabeler(plan, given, key.stream("stream/0"))
    timelines = _best_pair(plan, labeler, rng) if given.are_drawn else [plan.hidden]
    for hidden in timelines:
        check_wording(plan, hidden)
    stream, test_sides = [], cycle(_TEST_SIDES)
    for index, window in enumerate(plan.hidden.windows):
        policies = [WindowPolicies(labeler.visible, hidden, index) for hidden in timelines]
        tasks = [labeler.sampled(given.tasks[n], policies) for n in labeler.positions(index)]
        if given.are_drawn:
            tasks = _draw(tasks, window, test_sides, timelines[0] is not timelines[-1], rng)
        stream += tasks
    return labeler.visible, timelines, stream


class GivenLabeler:
    """Puts given tasks to the policies of a resolved plan."""

    def __init__(self, plan: ServePlan, given: GivenTasks, rng: Random) -> None:
        self.given, visible = given, plan.visible
        self._sizes = [window.serve + window.test for window in plan.hidden.windows]
        if sum(self._sizes) != len(given.tasks) and not given.are_drawn:
            message = f"the file has {len(given.tasks):,} tasks, and the timeline {sum(self._sizes):,}"
            hint = "Make the counts agree. Tasks can recur only if they have a `request` and no `calls`."
            raise spec_error("out-of-range", given.span, message, hint)
        verdicts = (verdict for each in given.tasks if each.intended for verdict in each.intended.verdicts)
        due = {reason for verdict in verdicts for reason in verdict.reasons}
        if not due <= set(visible.reasons):
            visible = replace(visible, reasons=tuple(sorted(due | set(visible.reasons))))
        if plan.hidden.rules:
            visible = replace(visible, documents=with_rule_documents(visible.documents, documented(visible)))
        kinds = answer_kinds(dict.fromkeys(each.answer_kind for each in given.tasks if each.answer_kind))
        rows = tuple(RowSampler(plan.plans, rng).shared.own.values())
        self.visible = replace(visible, kinds=kinds, rows=rows)
        self._referee = Referee(World(self.visible))

    def positions(self, window: int) -> range:
        """Where the file has the tasks that a window can have."""
        if self.given.are_drawn:
            return range(len(self.given.tasks))
        return range(sum(self._sizes[:window]), sum(self._sizes[: window + 1]))

    def label(self, each: GivenTask, policies: WindowPolicies) -> LabeledTask:
        """Raises `SpecError` if the task is bad."""
        world, hint = self._referee.world.under(policies.truth.values), TASK_HINT
        try:
            _check_rows(each.task, world)
            changes = each.intended and replay(world, each.task, each.intended)
            case = self._referee.case(each.task)
            if each.task.is_replayed:
                return LabeledTask(Tag(each.hidden, None), case.outcome(policies.truth), (), "")
            labeled = policies.judge(case)
            ruled = labeled.outcome
            if ruled.flaw:
                raise WrongCell(ruled.flaw)
            if each.intended and (ruled.changes != changes or not _same_verdicts(ruled, each.intended)):
                hint = "`calls` pin the outcome in every episode. To follow the rules, give only a `request`."
                raise WrongCell(
                    f"its `calls` are not what the rules in force call for: {describe_outcome(ruled)}"
                )
            return labeled
        except (WrongCell, EvaluationError) as error:
            raise spec_error("bad-data", self.given.span, f"{each.place}: {error}", hint) from None

    def sampled(self, each: GivenTask, policies: Sequence[WindowPolicies]) -> SampledTask:
        """The task under one timeline or two, with its distances from the limits that hide it."""
        case, labels = self._referee.case(each.task), {own: self.label(each, own) for own in policies}
        hiding = (own for own in policies if labels[own].tag.hidden)
        distances = [found for own in hiding for found in own.distances(case, labels[own].outcome)]
        return SampledTask(each.task, (labels[policies[0]], labels[policies[-1]]), distances, case.rows)


def _best_pair(plan: ServePlan, labeler: GivenLabeler, rng: Random) -> Sequence[Hidden]:
    """Two timelines that each hide tasks of their own in every window, with some that their changes alter."""
    tried = rng.sample(labeler.given.tasks, min(_TRIED, len(labeler.given.tasks)))
    tested = [index for index, window in enumerate(plan.hidden.windows) if window.test]
    known: dict[tuple[int, int], list[Tag]] = {}

    def tags(hidden: Hidden, window: int) -> list[Tag]:
        if (id(hidden), window) not in known:
            policies = WindowPolicies(labeler.visible, hidden, window)
            known[id(hidden), window] = [labeler.label(each, policies).tag for each in tried]
        return known[id(hidden), window]

    def merit(pair: Sequence[Hidden]) -> tuple[int, ...]:
        sizes, changes = [], 0
        for window, (own, rival) in product(tested, permutations(pair)):
            both = zip(tags(own, window), tags(rival, window), strict=True)
            disputed = [ours for ours, theirs in both if ours.hidden != theirs.hidden]
            sizes.append(min(sum(bool(tag.hidden) for tag in disputed), _PLENTY))
            changes += any(tag.changed for tag in disputed)
        return sum(map(bool, sizes)), changes, sum(sizes)

    pairs = [(first.hidden, second.hidden) for first, second in islice(alike_pairs(plan, rng), COMPARED)]
    return max(pairs, key=merit, default=(plan.hidden, plan.hidden))


def _side(task: SampledTask, is_paired: bool) -> int | None:
    """Which timeline alone hides a task. Where both are the same, the two classes take their places."""
    first, second = (labeled.tag.hidden for labeled in task.labels)
    return None if first is None or (is_paired and first == second) else int(not first)


def _draw(
    tasks: list[SampledTask],
    window: ServeWindow,
    test_sides: Iterator[int | None],
    is_paired: bool,
    rng: Random,
) -> list[SampledTask]:
    """A window's tasks. Of those that show the same, the half nearest to a limit is kept for serving."""
    rng.shuffle(tasks)
    tasks.sort(key=lambda task: min((distance for _, distance in task.distances), default=0))
    alike = defaultdict(list)
    for task in tasks:
        alike[tuple(labeled.tag for labeled in task.labels)].append(task)
    nearer = [task for group in alike.values() for task in group[: (len(group) + 1) // 2]]
    further = [task for group in alike.values() for task in group[(len(group) + 1) // 2 :]]
    # A change is tested even if only one task shows it, which then has to serve as well.
    further += (task for task, *others in alike.values() if not others and _changes(task))
    further = sorted(rng.sample(further, len(further)), key=_changes, reverse=True)

    def take(count: int, sides: Iterator[int | None], preferred: list[SampledTask]) -> list[SampledTask]:
        pools = {
            side: cycle([task for task in preferred if _side(task, is_paired) == side] or every)
            for side in _SERVING_SIDES
            if (every := [task for task in tasks if _side(task, is_paired) == side])
        }
        return rng.sample([*islice((next(pools[side]) for side in sides if side in pools), count)], count)

    tests = take(window.test, test_sides, further)
    serving = nearer + [task for task in further if task not in tests]
    return take(window.serve, cycle(_SERVING_SIDES), serving) + tests


def _changes(task: SampledTask) -> int:
    return sum(bool(labeled.tag.changed) for labeled in task.labels)


def _same_verdicts(ruled: Outcome, intended: Intended) -> bool:
    """The file need not name what each verdict is about, so they are compared in order."""
    if ruled.ignores_verdicts:
        return True
    return len(intended.verdicts) == len(ruled.verdicts) and all(
        ours.verdict == theirs.verdict and set(ours.reasons) <= set(theirs.reasons)
        for ours, theirs in zip(intended.verdicts, ruled.verdicts, strict=True)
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
