"""Rejection sampling of one task for a target, with a count of why candidates were rejected."""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from ...language.diagnostics import Span
from ...language.evaluate import EvaluationError, Values
from ...tables.rows import Rows
from ...tables.sample import RowSampler, Unmet
from ..episode import Phase, ServeTask, Visible
from ..model import ServePlan
from ..world.labeling import LabeledTask, Number, Side, WindowPolicies
from ..world.outcome import Referee
from ..world.workspace import World
from .call_terms import CallTerms
from .candidates import CandidateSampler, TaskCandidate
from .constraint_builder import ConstraintBuilder
from .reachability import Reachability, TracedCase
from .targets import CoverageTarget, Slot

MAX_WORK = 30_000
"""The most `CandidateSampler.work` that goes into the search for one task."""
_WORK_TO_FIT = 20
"""Fitting a candidate to its target and labelling it take about as long as sampling so many rows."""
_OWN_HALF_ATTEMPTS = 8
"""For how many candidates a phase keeps to its own half of the tasks. See `SamplingContext.is_free`."""


class SampledTask(Struct, frozen=True):
    """A task with its label under each timeline, and how far it lies from each limit that decides it."""

    task: ServeTask
    labels: tuple[LabeledTask, LabeledTask]
    distances: list[tuple[Side, Number]]
    rows: Rows
    """With those that the task only mentions."""

    @property
    def is_agreed(self) -> bool:
        """Whether one way to handle it can be right under both timelines."""
        first, second = self.labels
        return first.outcome.overlaps(second.outcome)

    @property
    def slot(self) -> Slot:
        slot = Slot(tuple(labeled.tag.hidden for labeled in self.labels))
        return Slot.DISPUTED if slot is Slot.SHARED and not self.is_agreed else slot


Veto = Callable[[SampledTask], str]
"""Why a task that meets its target is still not wanted. Empty if it is."""


class Rejections(Counter[tuple[Span, str]]):
    """How many candidates were rejected, by place and cause. It reads as the commonest of them."""

    def add(self, unmet: Unmet) -> None:
        self[unmet.span, str(unmet)] += 1

    @property
    def span(self) -> Span:
        return max(self, key=self.__getitem__)[0]

    def __str__(self) -> str:
        (((_, cause), count),) = self.most_common(1)
        return f"{cause} in {count:,} of {self.total():,} samples"


class SamplingContext:
    """What all windows of an episode share: the plan, the shared rows and the random stream."""

    def __init__(self, plan: ServePlan, row_sampler: RowSampler) -> None:
        self.plan = plan
        self.stream = row_sampler.stream
        self.visible: Visible = replace(plan.visible, rows=tuple(row_sampler.shared.own.values()))
        self.referee = Referee(World(self.visible))
        self.candidates = CandidateSampler(plan, row_sampler)
        self.call_terms = CallTerms(self.referee.world.actions)
        self.reachability = Reachability(self.referee, self.candidates)
        self._origin = copy(self.stream).getrandbits(128)
        self._owners: dict[str, Phase] = {}

    @property
    def work(self) -> int:
        """All that has gone into the stream so far."""
        return self.candidates.work + _WORK_TO_FIT * self.candidates.made

    def begin_slot(self, name: str) -> None:
        """Give a slot randomness of its own, which owes nothing to how long earlier searches took."""
        self.stream.seed(f"{self._origin}/{name}")

    def search(self, kind: str, params: Values, rejections: Rejections) -> Iterator[TaskCandidate]:
        """Candidates that meet their `require` lines, until the work for one task is spent."""
        budget = self.candidates.work + MAX_WORK
        while self.candidates.work < budget:
            try:
                yield self.candidates.sample(kind, params)
            except Unmet as unmet:
                rejections.add(unmet)

    @contextmanager
    def judging(self, candidate: TaskCandidate) -> Iterator[TracedCase]:
        """The candidate as it is now. Raises `Unmet` if its rows are invalid, or a term has no value."""
        row_sampler = self.candidates.row_sampler
        for row in row_sampler.checked(candidate.rows, candidate.rows.own):
            if unmet := row_sampler.violation(row):
                raise unmet
        try:
            yield TracedCase(self.referee, candidate.task())
        except EvaluationError as error:
            cause = f"the task or a rule had no value, as {error},"
            raise Unmet(candidate.plan.arguments.span, cause) from None

    def claim(self, found: SampledTask, phase: Phase) -> None:
        """Take a task into the stream."""
        self.candidates.row_sampler.keep(found.rows)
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
    """Looks for the tasks of one window, which must be fair under both timelines."""

    def __init__(self, context: SamplingContext, policies: Sequence[WindowPolicies]) -> None:
        self.context, self.policies = context, policies
        self.constraints = [
            ConstraintBuilder(own, rival.truth, context.referee, context.call_terms, context.stream)
            for own, rival in (policies, policies[::-1])
        ]
        self._rejections: dict[CoverageTarget, Rejections] = defaultdict(Rejections)

    def find(self, target: CoverageTarget, phase: Phase, attempts: int, veto: Veto) -> SampledTask | None:
        """A task that meets the target and is not vetoed, or None when attempts or work run out.

        Only the candidates that meet their `require` lines count as `attempts`.
        """
        rejections, params = self._rejections[target], self.policies[target.timeline].truth.values
        candidates = islice(self.context.search(target.kind, params, rejections), attempts)
        for tried, candidate in enumerate(candidates):
            own_half_only = tried < _OWN_HALF_ATTEMPTS and not target.limit
            try:
                return self._complete(candidate, target, phase, veto, own_half_only)
            except Unmet as unmet:
                rejections.add(unmet)
        return None

    def rejections(self, targets: Iterable[CoverageTarget]) -> Rejections:
        """Why candidates toward these targets were turned down."""
        return Rejections(cause for target in targets for cause in self._rejections[target].elements())

    def _complete(
        self, candidate: TaskCandidate, target: CoverageTarget, phase: Phase, veto: Veto, own_half_only: bool
    ) -> SampledTask:
        """Fit a candidate to its target, verify it and give it its text. Raises `Unmet` to reject it."""
        context, span = self.context, candidate.plan.arguments.span
        if not self.constraints[target.timeline].apply(candidate.search, candidate.plan.kind, target):
            wanted = "hold" if target.holds else "fail"
            cause = f"`{target.component}` could not be made to {wanted} there"
            raise Unmet(context.plan.rule_spans[target.component], cause)
        with context.judging(candidate) as case:
            if not context.is_free(case.task, phase, own_half_only=own_half_only):
                raise Unmet(span, "the same task was among both the serving and the test tasks")
            labels = {each: each.judge(case) for each in dict.fromkeys(self.policies)}
            distances = [found for each in labels for found in each.distances(case, labels[each].outcome)]
        first, second = (labels[each] for each in self.policies)
        sampled = SampledTask(case.task, (first, second), distances, candidate.rows)
        cause = first.flaw or second.flaw or _why_target_missed(sampled, target) or veto(sampled)
        if cause:
            raise Unmet(span, cause)

        policies = [*(each.truth for each in self.policies), self.policies[0].documents]
        text = context.reachability.text(candidate, case, policies)
        return replace(sampled, task=replace(case.task, text=text))


def _why_target_missed(found: SampledTask, target: CoverageTarget) -> str:
    """How a task falls short of its target under the target's own timeline. Empty if it meets it."""
    labeled = found.labels[target.timeline]
    tag = labeled.tag
    if tag.hidden != target.hidden:
        return f"the documents gave the {'wrong' if tag.hidden else 'right'} outcome"
    if target.changed and target.component not in labeled.changed_by:
        return "the outcome was the same as in the window before"
    if (target.hidden or target.holds) and target.component not in tag.components:
        return f"`{target.component}` did not decide the task"
    if target.limit and not any(side == (target.limit, target.holds) for side, _ in found.distances):
        return f"the task did not depend on the limit of `{target.component}`"
    return ""
