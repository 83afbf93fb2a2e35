"""The bounded search for one task that meets a target, and the record of why candidates were turned down."""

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
from ..reachability import Reachability
from ..world import World
from .candidates import CandidateSampler, TaskCandidate
from .constraints import Number
from .targets import ConstraintBuilder, CoverageTarget

MAX_WORK = 30_000
"""The most `CandidateSampler.work` that goes into the search for one task."""


@dataclass(frozen=True)
class SampledTask:
    task: ServeTask
    labeled: LabeledTask
    distances: list[tuple[Side, Number]]
    candidate: TaskCandidate


Veto = Callable[[SampledTask], str]
"""Why a task that meets its target is still not wanted. Empty if it is."""


@dataclass(frozen=True)
class Rejection:
    """What turned down most of some candidates."""

    span: Span
    cause: str
    count: int
    total: int

    @classmethod
    def commonest(cls, causes: Counter[tuple[Span, str]]) -> Rejection:
        ((span, cause), count), *_ = causes.most_common(1)
        return cls(span, cause, count, causes.total())

    def __str__(self) -> str:
        return f"{self.cause} in {self.count:,} of {self.total:,} draws"


class SamplingContext:
    """What all windows of an episode sample with."""

    def __init__(self, plan: ServePlan, row_sampler: RowSampler) -> None:
        self.plan = plan
        self.stream = row_sampler.stream
        self.visible: Visible = replace(plan.visible, rows=tuple(row_sampler.shared.own.values()))
        self.referee = Referee(World(self.visible))
        self.candidates = CandidateSampler(plan, row_sampler)
        self.reachability = Reachability(self.referee, self.candidates)
        self._owners: dict[str, Phase] = {}

    def claim(self, found: SampledTask, phase: Phase) -> None:
        """Take a task into the stream."""
        self.candidates.row_sampler.keep(found.candidate.rows)
        if not found.task.rows:
            self._owners[_identity(found.task)] = phase

    def is_free(self, task: ServeTask, phase: Phase, *, own_half_only: bool) -> bool:
        """Whether the other phase has not used a task. Only one without fresh rows can come up twice.

        With `own_half_only`, a hash gives each phase half of the possible tasks, so that serving does not use
        up all of them before the test tasks are sampled.
        """
        if task.rows or self.plan.tasks[task.kind].missing:
            return True
        identity = _identity(task)
        half: Phase = "serve" if zlib.crc32(identity.encode()) >> 7 & 1 else "test"
        return self._owners.get(identity, half if own_half_only else phase) == phase


def _identity(task: ServeTask) -> str:
    return f"{task.kind}{task.arguments}"


class RejectionSampler:
    """Looks for the tasks of one window."""

    def __init__(self, context: SamplingContext, window: int) -> None:
        self.context = context
        self.policies = WindowPolicies(context.visible, context.plan.hidden, window)
        self.constraints = ConstraintBuilder(self.policies, context.referee.world.actions, context.stream)
        self._rejections: dict[CoverageTarget, Counter[tuple[Span, str]]] = {}

    def find(self, target: CoverageTarget, phase: Phase, attempts: int, veto: Veto) -> SampledTask | None:
        """`attempts` counts the candidates that get past their `require` lines."""
        candidates, tried = self.context.candidates, 0
        rejections = self._rejections.setdefault(target, Counter())
        budget = candidates.work + MAX_WORK
        while tried < attempts and candidates.work < budget:
            try:
                candidate = candidates.sample(target.kind, self.policies.truth.values)
                tried += 1
                return self._complete(
                    candidate, target, phase, veto, own_half_only=tried <= 8 and not target.limit
                )
            except Unmet as unmet:
                rejections[unmet.span, str(unmet)] += 1
        return None

    def rejection(self, targets: Iterable[CoverageTarget]) -> Rejection | None:
        """The commonest cause for which candidates toward these targets were turned down."""
        total: Counter[tuple[Span, str]] = Counter()
        for target in targets:
            total.update(self._rejections.get(target, ()))
        return Rejection.commonest(total) if total else None

    def _complete(
        self, candidate: TaskCandidate, target: CoverageTarget, phase: Phase, veto: Veto, own_half_only: bool
    ) -> SampledTask:
        context, policies, at = self.context, self.policies, candidate.plan.arguments.span
        if not self.constraints.apply(candidate.search, candidate.plan.kind, target):
            rule = context.plan.rule_spans[target.component]
            raise Unmet(
                rule, f"`{target.component}` could not be made to {'hold' if target.holds else 'fail'} there"
            )
        for row in (Row(candidate.rows, id) for id in candidate.rows.own):
            if flaw := context.candidates.row_sampler.flaw(row):
                raise flaw
        task = candidate.task()
        if not context.is_free(task, phase, own_half_only=own_half_only):
            raise Unmet(at, "the same task was among both the serving and the test tasks")
        try:
            case = context.referee.case(task)
            labeled = policies.judge(case)
            found = SampledTask(task, labeled, list(policies.distances(case, labeled.outcome)), candidate)
        except EvaluationError as error:
            raise Unmet(at, f"the task or a rule had no value, as {error},") from None
        if cause := labeled.flaw or _why_target_missed(found, target) or veto(found):
            raise Unmet(at, cause)
        text = context.reachability.text(candidate, (policies.truth, policies.documents))
        if text is None:
            raise Unmet(
                candidate.plan.says_span, "the text fitted another row as well as the one that was meant"
            )
        return SampledTask(replace(task, text=text), labeled, found.distances, candidate)


def _why_target_missed(found: SampledTask, target: CoverageTarget) -> str:
    """How a task falls short of its target."""
    tag = found.labeled.tag
    if tag.hidden != target.hidden:
        return f"the documents gave the {'wrong' if tag.hidden else 'right'} outcome"
    if target.changed and target.component not in found.labeled.changed_by:
        return "the outcome was the same as in the window before"
    if (target.hidden or target.holds) and target.component not in tag.components:
        return f"`{target.component}` did not decide the task"
    if target.limit and not any(side == (target.limit, target.holds) for side, _ in found.distances):
        return f"the task did not hang on the limit of `{target.component}`"
    return ""
