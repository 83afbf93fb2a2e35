"""One window as it is sampled: which targets can be met, and what its serving tasks have taught."""

from __future__ import annotations

from collections.abc import Iterable

from ...language.diagnostics import Span, SpecError, mistake
from ..episode import Phase
from ..labeling import Side
from .constraints import Number
from .rejection import RejectionSampler, SampledTask, SamplingContext, Veto
from .targets import CoverageTarget, possible_targets

# How many candidates a target is given: one that has never been met, and one that has.
_UNPROVEN_ATTEMPTS, _PROVEN_ATTEMPTS = 24, 200


class WindowSampler:
    """Finds a window's tasks. A test task asks only what the serving tasks have taught."""

    def __init__(self, context: SamplingContext, index: int) -> None:
        plan = context.plan
        self.sampler = RejectionSampler(context, index)
        self.window, self.plan = plan.hidden.windows[index], plan.windows[index]
        self.evidence = plan.bounds.evidence
        kinds = (plan.tasks[name].kind for name in self.plan.weights)
        self.targets = [target for kind in kinds for target in possible_targets(kind, self.sampler.policies)]
        self.abandoned: set[CoverageTarget] = set()
        """The targets that have been given up."""
        self.taught: list[str] = []
        """The hidden components that the serving tasks give enough evidence of."""
        self.nearest: dict[Side, Number] = {}
        """How near the serving tasks come to each side of a limit."""
        self._relaxed = {
            (a.kind, a.hidden, a.component, a.holds): a for a in self.targets if not (a.limit or a.changed)
        }
        self._proven: set[tuple[CoverageTarget, Phase]] = set()
        self._tied: set[CoverageTarget] = set()
        self._may_tie: set[CoverageTarget] = set()

    def find(
        self, target: CoverageTarget, phase: Phase, veto: Veto | None = None, attempts: int = 0
    ) -> SampledTask | None:
        """A task that meets a target. A target that fails without a further objection is given up."""

        def why_rejected(found: SampledTask) -> str:
            untaught = self._why_untaught(found, target) if phase == "test" and self.evidence else ""
            return untaught or (veto(found) if veto else "")

        if not attempts and self._relaxation_fails(target, phase):
            self.abandoned.add(target)
            return None
        tries = attempts or (_PROVEN_ATTEMPTS if (target, phase) in self._proven else _UNPROVEN_ATTEMPTS)
        found = self.sampler.find(target, phase, tries, why_rejected)
        if not found and (target.hidden or target.changed) and target in self._tied - self._may_tie:
            # Where the only values that tell two policies apart are the nearest ones, a tie must do.
            self._may_tie.add(target)
            found = self.sampler.find(target, phase, tries, why_rejected)
        if found:
            self._proven.add((target, phase))
            self.abandoned.discard(target)
        elif not veto:
            self.abandoned.add(target)
        return found

    def failure(self, span: Span, message: str, targets: Iterable[CoverageTarget], hint: str) -> SpecError:
        """An error that says what turned down most candidates toward some targets."""
        rejection = self.sampler.rejection(targets)
        return mistake("unsatisfiable", span, f"{message}: {rejection}" if rejection else message, hint)

    def _relaxation_fails(self, target: CoverageTarget, phase: Phase) -> bool:
        """Whether a target cannot be met even without its limit and its need to be changed."""
        relaxed = self._relaxed.get((target.kind, target.hidden, target.component, target.holds), target)
        if relaxed is not target and relaxed not in self.abandoned and (relaxed, phase) not in self._proven:
            self.find(relaxed, phase)
        return relaxed is not target and relaxed in self.abandoned

    def _why_untaught(self, found: SampledTask, target: CoverageTarget) -> str:
        tag = found.labeled.tag
        if tag.hidden and any(component not in self.taught for component in tag.components):
            return "the serving tasks gave too little evidence of its component"
        for side, distance in found.distances:
            limit, nearest = side[0], self.nearest.get(side)
            if limit.rule.name not in self.taught or (nearest is not None and distance > nearest):
                continue
            if distance == nearest and limit.rule.name == target.component:
                self._tied.add(target)
                if target in self._may_tie:
                    continue
            return "the task lay as near a limit as any serving task"
        return ""
