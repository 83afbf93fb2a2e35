"""The state of one window while it is sampled: which targets can be met, and what has been taught."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ...language.diagnostics import Span, SpecError, spec_error
from ..episode import PHASES, Phase
from ..world.labeling import Number, Side, WindowPolicies
from ..world.policy import documented
from .decoy import Decoy
from .rejection import RejectionSampler, SampledTask, SamplingContext, Veto
from .targets import CoverageTarget, RuleLogic, possible_targets

# How many candidates a target is given: one that has never been met, and one that has.
_UNPROVEN_ATTEMPTS, _PROVEN_ATTEMPTS = 24, 200

AnswerUses = dict[Phase, Counter[tuple[str, str]]]
"""How many tasks of each kind have had each answer, over the stream. The kind must not give it away."""


def window_samplers(context: SamplingContext, decoy: Decoy) -> list[WindowSampler]:
    """Each window's sampler for the true policy, with the decoy's as its `rival`."""
    true_uses: AnswerUses = {phase: Counter() for phase in PHASES}
    decoy_uses: AnswerUses = {phase: Counter() for phase in PHASES}
    documents = documented(context.visible)
    windows = []
    for index in range(len(context.plan.windows)):
        true_policies = WindowPolicies(context.visible, context.plan.hidden, index, documents)
        decoy_policies = WindowPolicies(context.visible, decoy.hidden, index, documents)
        for_truth = RejectionSampler(context, true_policies, decoy_policies, is_decoy=False)
        for_decoy = RejectionSampler(context, decoy_policies, true_policies, is_decoy=True)
        window = WindowSampler(for_truth, index, decoy, true_uses)
        window.rival = WindowSampler(for_decoy, index, decoy, decoy_uses)
        window.rival.rival = window
        windows.append(window)
    return windows


class WindowSampler:
    """Finds a window's tasks for one policy. A test task asks only what the serving tasks have taught."""

    rival: WindowSampler
    """The decoy's sampler, for the true policy's, and the other way round. `window_samplers` pairs them."""

    def __init__(self, sampler: RejectionSampler, index: int, decoy: Decoy, answer_uses: AnswerUses) -> None:
        plan = sampler.context.plan
        self.sampler, self.is_decoy = sampler, sampler.is_decoy
        self.window, self.plan = plan.hidden.windows[index], plan.windows[index]
        self.uncertain, self.hideable = decoy.uncertain[index], decoy.hideable
        self.evidence = plan.bounds.evidence
        kinds = [plan.tasks[name].kind for name in self.plan.weights]
        if self.is_decoy:
            kinds = [kind for kind in kinds if not kind.pitch]  # A pitch's request says nothing of tastes.
        policies, rival, logic = (
            sampler.policies,
            sampler.rival.truth,
            RuleLogic(sampler.context.referee.world),
        )
        self.targets = [t for kind in kinds for t in possible_targets(kind, policies, rival, logic)]
        self.answer_uses = answer_uses
        self.abandoned: set[CoverageTarget] = set()
        """The targets that have been given up."""
        self.taught: list[str] = []
        """The hidden components that the serving tasks give enough evidence of."""
        self.nearest: dict[Side, Number] = {}
        """How near the serving tasks come to each side of a limit."""
        self._relaxed = {_essence(t): t for t in self.targets if not t.limit and not t.changed}
        self._proven: set[tuple[CoverageTarget, Phase]] = set()
        """The targets that have been met at least once, and so deserve more attempts."""
        self._tied: set[CoverageTarget] = set()
        """The targets that lost a test task for being exactly as near a limit as a serving task."""
        self._may_tie: set[CoverageTarget] = set()
        self._spare: dict[tuple[CoverageTarget, Phase], SampledTask] = {}
        """The tasks that were found only to see whether there are any, until one is wanted."""

    def can_meet(self, target: CoverageTarget, phase: Phase, attempts: int = 0) -> bool:
        """Whether a task can be found for a target, which is sampled for only if that is not yet known."""
        if (target, phase) in self._proven:
            return True
        task = self.find(target, phase, attempts=attempts)
        if task:
            self.sampler.context.candidates.row_sampler.keep(task.candidate.rows)
            self._spare[target, phase] = task
        return task is not None

    def find(
        self, target: CoverageTarget, phase: Phase, veto: Veto | None = None, attempts: int = 0
    ) -> SampledTask | None:
        """A task that meets a target, or None. A target that fails with no `veto` to blame is abandoned.

        `attempts` overrides the number of candidates to try.
        """

        def why_rejected(task: SampledTask) -> str:
            reason = ""
            if phase == "test" and self.evidence:
                reason = self._why_untaught(task, target)
                if task.rival and target.rival_hidden is not None and not reason:
                    reason = self.rival._why_untaught(task.rival, target=None)
            if veto and not reason:
                reason = veto(task)
            return reason

        spare = self._spare.pop((target, phase), None)
        if spare and not why_rejected(spare):
            return spare
        if not attempts:
            if self._relaxation_fails(target, phase):
                self.abandoned.add(target)
                return None
            attempts = _PROVEN_ATTEMPTS if (target, phase) in self._proven else _UNPROVEN_ATTEMPTS
        task = self.sampler.find(target, phase, attempts, why_rejected)
        lost_to_a_tie = target in self._tied and target not in self._may_tie
        if not task and lost_to_a_tie and (target.hidden or target.changed):
            # Where the only values that tell two policies apart are the nearest ones, a tie must do.
            self._may_tie.add(target)
            task = self.sampler.find(target, phase, attempts, why_rejected)
        if task:
            self._proven.add((target, phase))
            self.abandoned.discard(target)
        elif not veto:
            self.abandoned.add(target)
        return task

    def finish(self) -> None:
        """Free what only the search needed, which the garbage collector would otherwise go through."""
        for side in (self, self.rival):
            side._spare.clear()
            side.sampler.constraints.cache.clear()

    def failure(self, span: Span, message: str, targets: Iterable[CoverageTarget], hint: str) -> SpecError:
        """An error that also gives the commonest cause for which candidates for `targets` were rejected."""
        rejection = self.sampler.rejection(targets)
        if rejection:
            message = f"{message}: {rejection}"
        return spec_error("unsatisfiable", span, message, hint)

    def _relaxation_fails(self, target: CoverageTarget, phase: Phase) -> bool:
        """Whether a target cannot be met even without its limit and its need to be changed."""
        relaxed = self._relaxed.get(_essence(target), target)
        if relaxed is target:
            return False
        if relaxed not in self.abandoned:
            self.can_meet(relaxed, phase)  # Either proves or abandons it.
        return relaxed in self.abandoned

    def _why_untaught(self, task: SampledTask, target: CoverageTarget | None) -> str:
        """Why the serving tasks do not prepare an agent for a test task. Empty if they do.

        `target` is None for a task that was sampled for the rival policy.
        """
        tag = task.labeled.tag
        if tag.hidden and any(component not in self.taught for component in tag.components):
            return "the serving tasks gave too little evidence of its component"
        for side, distance in task.distances:
            limit, nearest = side[0], self.nearest.get(side)
            is_further_out = nearest is not None and distance > nearest
            if is_further_out or limit.rule.name not in self.taught:
                continue
            if target and distance == nearest and limit.rule.name == target.component:
                self._tied.add(target)
                if target in self._may_tie:
                    continue
            return "the task lay as near a limit as any serving task"
        return ""


def _essence(target: CoverageTarget) -> tuple[str, bool, str, bool, bool | None]:
    """What a target asks for, apart from lying next to a limit and being changed."""
    return target.kind, target.hidden, target.component, target.holds, target.rival_hidden
