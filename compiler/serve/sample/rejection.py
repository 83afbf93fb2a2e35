"""The bounded search for one task that meets an aim, and the record of why drafts were turned down."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from ...language.diagnostics import Span
from ...language.evaluate import EvaluationError
from ...tables.rows import Row
from ...tables.sample import RowSampler, Unmet
from ..episode import Phase, ServeTask, Visible
from ..labeling import LabeledTask, Side, WindowPolicies
from ..model import ServePlan
from ..outcome import Referee
from ..reachability import Reach
from ..world import World
from .candidates import CandidateSampler, TaskCandidate
from .constraints import Number
from .targets import ConstraintBuilder, CoverageTarget

MAX_WORK = 30_000
"""The most `CandidateSampler.work` that goes into the search for one task."""


@dataclass(frozen=True)
class Found:
    task: ServeTask
    judged: LabeledTask
    distances: list[tuple[Side, Number]]
    draft: TaskCandidate


Objection = Callable[[Found], str]
"""Why a task that meets its aim is still not wanted. Empty if it is."""


@dataclass(frozen=True)
class Rejection:
    """What turned down most of some drafts."""

    span: Span
    cause: str
    count: int
    of: int

    @classmethod
    def commonest(cls, causes: Counter[tuple[Span, str]]) -> Rejection:
        ((span, cause), count), *_ = causes.most_common(1)
        return cls(span, cause, count, causes.total())

    def __str__(self) -> str:
        return f"{self.cause} in {self.count:,} of {self.of:,} draws"


class SamplingContext:
    """What all windows of an episode draw with."""

    def __init__(self, blueprint: ServePlan, drawer: RowSampler) -> None:
        self.blueprint = blueprint
        self.stream = drawer.stream
        self.visible: Visible = replace(blueprint.visible, rows=tuple(drawer.shared.own.values()))
        self.referee = Referee(World(self.visible))
        self.drafter = CandidateSampler(blueprint, drawer)
        self.reach = Reach(self.referee, self.drafter)
        self._owners: dict[str, Phase] = {}

    def claim(self, found: Found, phase: Phase) -> None:
        """Take a task into the stream."""
        self.drafter.drawer.keep(found.draft.rows)
        if not found.task.rows:
            self._owners[_instance(found.task)] = phase

    def is_free(self, task: ServeTask, phase: Phase, *, choosy: bool) -> bool:
        """Whether the other phase has no claim on a task. Only one without fresh rows can come twice.

        While it is `choosy`, each phase keeps to its own half, so that serving does not use up them all.
        """
        if task.rows or self.blueprint.tasks[task.kind].missing:
            return True
        instance = _instance(task)
        half: Phase = "serve" if zlib.crc32(instance.encode()) >> 7 & 1 else "test"
        return self._owners.get(instance, half if choosy else phase) == phase


def _instance(task: ServeTask) -> str:
    return f"{task.kind}{task.arguments}"


class RejectionSampler:
    """Looks for the tasks of one window."""

    def __init__(self, workshop: SamplingContext, window: int) -> None:
        self.workshop = workshop
        self.bench = WindowPolicies(workshop.visible, workshop.blueprint.hidden, window)
        self.pilot = ConstraintBuilder(self.bench, workshop.referee.world.actions, workshop.stream)
        self._rejections: dict[CoverageTarget, Counter[tuple[Span, str]]] = {}

    def find(self, aim: CoverageTarget, phase: Phase, patience: int, objection: Objection) -> Found | None:
        """`patience` counts the drafts that get past their `require` lines."""
        drafter, tried = self.workshop.drafter, 0
        rejections = self._rejections.setdefault(aim, Counter())
        budget = drafter.work + MAX_WORK
        while tried < patience and drafter.work < budget:
            try:
                draft = drafter.draft(aim.kind, self.bench.truth.values)
                tried += 1
                return self._complete(draft, aim, phase, objection, choosy=tried <= 8 and not aim.limit)
            except Unmet as unmet:
                rejections[unmet.span, str(unmet)] += 1
        return None

    def rejection(self, aims: Iterable[CoverageTarget]) -> Rejection | None:
        """The commonest cause for which drafts toward these aims were turned down."""
        total: Counter[tuple[Span, str]] = Counter()
        for aim in aims:
            total.update(self._rejections.get(aim, ()))
        return Rejection.commonest(total) if total else None

    def _complete(
        self, draft: TaskCandidate, aim: CoverageTarget, phase: Phase, objection: Objection, choosy: bool
    ) -> Found:
        workshop, bench, at = self.workshop, self.bench, draft.plan.arguments.span
        if not self.pilot.steer(draft.steering, draft.plan.kind, aim):
            rule = workshop.blueprint.rule_spans[aim.component]
            raise Unmet(
                rule, f"`{aim.component}` could not be made to {'hold' if aim.holds else 'fail'} there"
            )
        for row in (Row(draft.rows, id) for id in draft.rows.own):
            if flaw := workshop.drafter.drawer.flaw(row):
                raise flaw
        task = draft.task()
        if not workshop.is_free(task, phase, choosy=choosy):
            raise Unmet(at, "the same task was among both the serving and the test tasks")
        try:
            case = workshop.referee.case(task)
            judged = bench.judge(case)
            found = Found(task, judged, list(bench.distances(case, judged.outcome)), draft)
        except EvaluationError as error:
            raise Unmet(at, f"the task or a rule had no value, as {error},") from None
        if cause := judged.flaw or _miss(found, aim) or objection(found):
            raise Unmet(at, cause)
        text = workshop.reach.text(draft, (bench.truth, bench.documents))
        if text is None:
            raise Unmet(draft.plan.says_span, "the text fitted another row as well as the one that was meant")
        return Found(replace(task, text=text), judged, found.distances, draft)


def _miss(found: Found, aim: CoverageTarget) -> str:
    """How a task falls short of its aim."""
    tag = found.judged.tag
    if tag.hidden != aim.hidden:
        return f"the documents gave the {'wrong' if tag.hidden else 'right'} outcome"
    if aim.changed and aim.component not in found.judged.changed_by:
        return "the outcome was the same as in the window before"
    if (aim.hidden or aim.holds) and aim.component not in tag.components:
        return f"`{aim.component}` did not decide the task"
    if aim.limit and not any(side == (aim.limit, aim.holds) for side, _ in found.distances):
        return f"the task did not hang on the limit of `{aim.component}`"
    return ""
