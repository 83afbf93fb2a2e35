"""Picks the tasks that one policy gets in one phase of a window.

The true policy and the decoy each have a `PolicyCoverage`, and both take their tasks' slots from the same
`PhaseSlots`. Whatever is done here for one is done for the other, or the difference would tell them apart.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..world.labeling import COMPLY, Number, constant_answers
from .rejection import SampledTask, Veto
from .slots import PhaseSlots, TaskGroup
from .targets import CoverageTarget
from .window import WindowSampler

_BALANCE_ATTEMPTS = 3
"""How many tasks are sampled for a target before its answer is taken to be over-represented."""
_NEAR_LIMIT_SAMPLES = 2
"""Among how many tasks the nearest to a limit is picked."""


class _NearLimit(NamedTuple):
    distance: Number
    task: SampledTask
    target: CoverageTarget


class PolicyCoverage:
    """Tasks and targets are labelled under the window sampler's own policy, which may be the decoy."""

    def __init__(self, window: WindowSampler, slots: PhaseSlots) -> None:
        self.window, self._slots = window, slots
        self._context = window.sampler.context
        self._target_uses: Counter[CoverageTarget] = Counter()
        self._component_uses: Counter[str] = Counter()
        self._tasks: list[SampledTask] = []
        self.targets = window.targets
        if slots.phase == "test" and window.evidence:
            # A test may only ask for a hidden component that the serving tasks have taught.
            self.targets = [t for t in window.targets if not t.hidden or t.component in window.taught]
        self.ordinary = [target for target in self.targets if not target.limit]
        """The targets that need not lie next to a limit."""
        self.exclusive = [t for t in self.ordinary if t.hidden and self._is_exclusive(t)]
        """The hidden targets whose tasks tell this policy from its rival."""
        self._by_labels: dict[tuple[bool, bool | None], list[CoverageTarget]] = {}
        for target in self.ordinary:
            self._by_labels.setdefault((target.hidden, target.rival_hidden), []).append(target)
        self._answer_weights = {
            # Complying is one answer against many refusals. An even split would make it rare.
            (kind, COMPLY): max(1, 0.7 * (len({t.answer for t in self.ordinary if t.kind == kind}) - 1))
            for kind in window.plan.weights
        }

    def having(self, *, hidden: bool, rival_hidden: bool | None) -> list[CoverageTarget]:
        """The ordinary targets with these labels."""
        return self._by_labels.get((hidden, rival_hidden), [])

    def _is_exclusive(self, target: CoverageTarget) -> bool:
        if self.window.is_decoy or target.component in self.window.uncertain:
            return target.rival_hidden is False
        # What the spec always hides is tested whatever the decoy makes of it.
        return target.rival_hidden is None

    def cover_components(self) -> None:
        """Teach each hidden component, and show each changed one. Changed ones get slots first."""
        usable = self.ordinary
        if self._slots.phase == "test":
            plain_label = False if self.window.is_decoy else None
            usable = self.exclusive + self.having(hidden=False, rival_hidden=plain_label)
        changed = dict.fromkeys(target.component for target in usable if target.changed)
        hidden = dict.fromkeys(target.component for target in usable if target.hidden)
        for component in sorted(hidden | changed, key=lambda name: (name not in changed, name not in hidden)):
            if component in hidden and self._slots.phase == "serve" and self._teach(component):
                self.window.taught.append(component)
            is_shown = any(component in task.labeled.changed_by for task in self._tasks)
            if component in changed and not is_shown:
                self.add_required([t for t in usable if t.changed and t.component == component])

    def _teach(self, component: str) -> bool:
        """Add the serving tasks that teach a hidden component. False if they could not all be added.

        They are one next to each side of each of its limits, and `evidence` that it alone decides.
        """
        window = self.window
        if not window.evidence:
            return True
        targets = [target for target in self.targets if target.component == component]
        for side in dict.fromkeys((target.limit, target.holds) for target in targets if target.limit):
            on_side = [target for target in targets if (target.limit, target.holds) == side]
            options = list(self._near_limit_tasks(on_side))
            if not options:
                continue
            nearest = min(options, key=lambda option: (option.distance, not option.target.changed))
            if not self._add_if_room(nearest.task, nearest.target):
                return False
            window.nearest[side] = nearest.distance

        is_rule = any(target.rule for target in targets)

        def involves_others(task: SampledTask) -> str:
            if is_rule and any(name != component for name in task.labeled.tag.components):
                return "another component had a part"
            return ""

        tags = [task.labeled.tag for task in self._tasks]
        evidence = sum(bool(tag.hidden) and tag.components == (component,) for tag in tags)
        teaching = [target for target in targets if target.hidden and not target.limit]
        return all(self.add_required(teaching, involves_others) for _ in range(window.evidence - evidence))

    def _near_limit_tasks(self, targets: Sequence[CoverageTarget]) -> Iterator[_NearLimit]:
        """Some tasks on one side of a limit, for each combination of hidden and changed.

        Only sampling tells which combination the nearest tasks have.
        """
        for labels in dict.fromkeys((target.hidden, target.changed) for target in targets):
            alike = [target for target in targets if (target.hidden, target.changed) == labels]
            for target in self._by_preference(alike):
                options = list(self._sample_near_limit(target))
                if options:
                    yield from options
                    break

    def _sample_near_limit(self, target: CoverageTarget) -> Iterator[_NearLimit]:
        for _ in range(_NEAR_LIMIT_SAMPLES):
            task = self.window.find(target, "serve")
            if task is None:
                return
            distances = (d for side, d in task.distances if side == (target.limit, target.holds))
            yield _NearLimit(min(distances), task, target)

    def add_required(
        self, targets: Sequence[CoverageTarget], veto: Veto | None = None, attempts: int = 0
    ) -> bool:
        """Add one task that the certificate requires, for the first of the targets that can be met."""
        for target in self._by_preference(targets):
            # A decoy's target does not always say which class its task will be in.
            may_have_slot = self.window.is_decoy or self._slots.has_room(target.hidden)
            worth_trying = attempts or target not in self.window.abandoned
            if may_have_slot and worth_trying:
                task = self.window.find(target, self._slots.phase, veto, attempts)
                if task and self._add_if_room(task, target):
                    return True
        return False

    def _by_preference(self, targets: Sequence[CoverageTarget]) -> list[CoverageTarget]:
        """The targets, best first, with ties in random order."""
        plans = self._context.plan.tasks
        hidden_group = TaskGroup.DECOY if self.window.is_decoy else TaskGroup.HIDDEN

        def preference(target: CoverageTarget) -> tuple[bool, ...]:
            # A request of one call teaches best, since its score can be attributed to that call.
            teaches_well = self._slots.phase == "serve" and plans[target.kind].single
            has_own_slot = self._slots.free[hidden_group if target.hidden else TaskGroup.PLAIN][target.kind]
            return not teaches_well, not self._is_exclusive(target), not has_own_slot, not target.changed

        shuffled = self._context.stream.sample(targets, len(targets))
        return sorted(shuffled, key=preference)

    def _add_if_room(self, task: SampledTask, target: CoverageTarget) -> bool:
        true_task = self._under_truth(task)
        if not self._slots.has_room(bool(true_task.labeled.tag.hidden)):
            return False
        self._accept(task, target, TaskGroup.of(true_task), target.kind)
        return True

    def add_next(
        self, targets: Sequence[CoverageTarget], group: TaskGroup, kind: str, *, at_any_cost: bool = False
    ) -> bool:
        """Fill a slot of a group and kind with a task for the least used target, preferably of that kind.

        With `at_any_cost`, a task will do although its answer is over-represented. The certificate then
        decides whether the stream still passes.
        """
        window, phase = self.window, self._slots.phase

        def priority(target: CoverageTarget) -> tuple[float, ...]:
            component_uses = self._component_uses[target.component] if target.hidden else 0
            answer = (target.kind, target.answer)
            answer_uses = window.answer_uses[phase][answer] / self._answer_weights.get(answer, 1)
            return component_uses, answer_uses, self._target_uses[target], self._context.stream.random()

        live = [target for target in targets if target not in window.abandoned]
        for of_kind in (True, False):
            fallback: tuple[SampledTask, CoverageTarget] | None = None
            for target in sorted((t for t in live if (t.kind == kind) == of_kind), key=priority):
                for _ in range(_BALANCE_ATTEMPTS):
                    task = window.find(target, phase)
                    if task is None:
                        break
                    if self._has_room_for_answer(task, target):
                        self._accept(task, target, group, kind)
                        return True
                    fallback = fallback or (task, target)
            if fallback and at_any_cost:
                self._accept(*fallback, group, kind)
                return True
        return False

    def _has_room_for_answer(self, task: SampledTask, target: CoverageTarget) -> bool:
        # Balancing goes by the true answers, and so gives some of them away. Where a task is there to
        # make the two policies look alike, it goes no further than the certificate demands.
        is_decoy_to_learn_from = self.window.is_decoy and self._slots.phase == "serve"
        has_twin = target.hidden and (target.component in self.window.uncertain or is_decoy_to_learn_from)
        return self._slots.answers.has_room_for(
            self._under_truth(task).labeled.outcome, balanced=not has_twin
        )

    def _accept(self, task: SampledTask, target: CoverageTarget, group: TaskGroup, kind: str) -> None:
        self._slots.take(self._under_truth(task), group, kind)
        self._tasks.append(task)
        self._target_uses[target] += 1
        if target.hidden:
            self._component_uses[target.component] += 1
        outcome = task.labeled.outcome
        answers = constant_answers(outcome)
        answer = answers[0] if answers and outcome.answer is None else target.answer
        self.window.answer_uses[self._slots.phase][target.kind, answer] += 1

    def _under_truth(self, task: SampledTask) -> SampledTask:
        return task.under_rival() if self.window.is_decoy else task
