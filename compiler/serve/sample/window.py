"""The state of one window while it is sampled: which targets can be met, and what has been taught."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...language.diagnostics import Span, SpecError, spec_error
from ..episode import Phase
from ..world.labeling import Number, Side, WindowPolicies
from .rejection import RejectionSampler, SampledTask, SamplingContext, Veto
from .targets import TIMELINES, CoverageTarget, RuleLogic, Slot, possible_targets

# How many candidates a target is given: one that has never been met, and one that has.
_UNPROVEN_ATTEMPTS, _PROVEN_ATTEMPTS = 16, 200
_FINAL_ATTEMPTS = 400
"""How many candidates are tried before a scenario is refused. A pair that fails is only replaced."""


class WindowSampler:
    """Finds a window's tasks. A test task asks only what the serving tasks teach, under either timeline."""

    def __init__(
        self, context: SamplingContext, index: int, policies: Sequence[WindowPolicies], logic: RuleLogic
    ) -> None:
        plan = context.plan
        self.context, self.sampler = context, RejectionSampler(context, policies)
        self.window, self.plan = plan.hidden.windows[index], plan.windows[index]
        self.evidence = plan.bounds.evidence
        self.timelines = TIMELINES[:1] if policies[0] is policies[1] else TIMELINES
        """A timeline that is paired with itself needs its tasks only once."""
        self.final_attempts = _FINAL_ATTEMPTS if len(self.timelines) == 1 else _FINAL_ATTEMPTS // 8
        self.targets = [
            target
            for own in self.timelines
            for kind in self.plan.weights
            for target in possible_targets(
                own, plan.tasks[kind].kind, policies[own], policies[1 - own].truth, logic
            )
        ]
        self.abandoned: set[tuple[CoverageTarget, Slot | None]] = set()
        """The targets that have been given up, for one slot or for any."""
        self.taught: set[tuple[int, str]] = set()
        """Each timeline's hidden components that the serving tasks give enough evidence of."""
        self._nearest: dict[Side, Number] = {}
        """How near the serving tasks come to each side of a limit that is taught."""
        self._proven: set[tuple[CoverageTarget, Slot | None, Phase]] = set()
        """The targets that have been met at least once, and so deserve more attempts."""
        self._tied: set[CoverageTarget] = set()
        """The targets that lost a test task for being exactly as near a limit as a serving task."""
        self._may_tie: set[CoverageTarget] = set()

    def find(
        self,
        target: CoverageTarget,
        phase: Phase,
        slot: Slot | None = None,
        veto: Veto | None = None,
        attempts: int = 0,
    ) -> SampledTask | None:
        """A task that meets a target and fits a slot, or None.

        A target that fails with no `veto` to blame is abandoned. It is tried again only with `attempts`,
        which raises the number of candidates.
        """

        def why_rejected(task: SampledTask) -> str:
            if slot and not slot.takes(task.slot):
                return "the other timeline did not give the outcome that was wanted"
            untaught = self._why_untaught(task, target) if phase == "test" and self.evidence else ""
            return untaught or (veto(task) if veto else "")

        if (target, slot) in self.abandoned and not attempts:
            return None
        is_proven = (target, slot, phase) in self._proven
        attempts = max(attempts, _PROVEN_ATTEMPTS if is_proven else _UNPROVEN_ATTEMPTS)
        task = self.sampler.find(target, phase, attempts, why_rejected)
        if not task and target in self._tied - self._may_tie and (target.hidden or target.changed):
            # Where the only values that tell two policies apart are the nearest ones, a tie must do.
            self._may_tie.add(target)
            task = self.sampler.find(target, phase, attempts, why_rejected)
        if task:
            self._proven.add((target, slot, phase))
            self.abandoned.discard((target, slot))
        elif not veto:
            self.abandoned.add((target, slot))
        return task

    def can_meet_any(self, targets: Sequence[CoverageTarget], phase: Phase, slot: Slot | None = None) -> bool:
        """Whether there is a task for one of the targets. If a quick search finds none, it tries harder."""
        tries = ((target, total // len(targets)) for total in (0, self.final_attempts) for target in targets)
        return any(self.find(target, phase, slot, attempts=attempts) for target, attempts in tries)

    def learn(self, serving: Iterable[SampledTask]) -> None:
        """Take note of the serving tasks, before the tests are sampled."""
        for task in serving:
            for side, distance in task.distances:
                self._nearest[side] = min(distance, self._nearest.get(side, distance))

    def check_kinds(self, tasks: Iterable[SampledTask]) -> None:
        """A kind that has no task among these must be able to have one, or the spec has a mistake."""
        present = {task.task.kind for task in tasks}
        for kind in (kind for kind in self.plan.weights if kind not in present):
            targets = [target for target in self.targets if target.kind == kind and not target.limit]
            if not self.can_meet_any(targets, "serve"):
                # The first target asks least of a task, so its rejections show the real obstacle.
                rejections = self.sampler.rejections(targets[:1])
                message = f"no task `{kind}` can be sampled in `{self.window.name}`: {rejections}"
                hint = "Say more in its text, or exclude such samples with a `require` line or a rule."
                raise spec_error("unsatisfiable", rejections.span, message, hint)

    def failure(self, span: Span, message: str, targets: Iterable[CoverageTarget], hint: str) -> SpecError:
        """An error that also gives the commonest cause for which candidates for `targets` were rejected."""
        if rejections := self.sampler.rejections(targets):
            message = f"{message}: {rejections}"
        return spec_error("unsatisfiable", span, message, hint)

    def _why_untaught(self, task: SampledTask, target: CoverageTarget) -> str:
        """Why the serving tasks do not prepare an agent for a test task. Empty if they do."""
        for timeline in self.timelines:
            tag, limits = task.labels[timeline].tag, self.sampler.policies[timeline].limits
            if tag.hidden and any((timeline, name) not in self.taught for name in tag.components):
                return "the serving tasks gave too little evidence of its component"
            for side, distance in task.distances:
                limit, nearest = side[0], self._nearest.get(side)
                is_further_out = nearest is not None and distance > nearest
                if is_further_out or limit not in limits or (timeline, limit.rule.name) not in self.taught:
                    continue
                if distance == nearest and limit.rule.name == target.component:
                    self._tied.add(target)
                    if target in self._may_tie:
                        continue
                return "the task lay as near a limit as any serving task"
        return ""
