"""Fills one phase of a window with the right number of tasks of each class and kind.

A task's *class* is whether it is hidden, so `hidden: bool` stands for a class throughout.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain
from typing import NamedTuple

from ...language.diagnostics import SpecError, spec_error
from ..episode import Phase
from ..labeling import COMPLY, constant_answers
from .constraints import Number
from .rejection import SampledTask, Veto
from .targets import CoverageTarget
from .window import WindowSampler

_FINAL_ATTEMPTS = 400
"""How many candidates are tried before a scenario is refused."""
_BALANCE_ATTEMPTS = 3
"""How many tasks are sampled for a target before its answer is taken to be over-represented."""
_NEAR_LIMIT_SAMPLES = 3
"""Among how many tasks the nearest to a limit is picked."""


class _NearLimit(NamedTuple):
    distance: Number
    task: SampledTask
    target: CoverageTarget


def apportion(count: int, weights: Mapping[str, Decimal]) -> dict[str, int]:
    """Whole numbers that add up to `count`, by largest remainder."""
    total = sum(weights.values())
    exact = {name: count * weight / total for name, weight in weights.items()}
    whole = {name: int(share) for name, share in exact.items()}
    left_over = count - sum(whole.values())
    by_remainder = sorted(exact, key=lambda name: whole[name] - exact[name])
    for name in by_remainder[:left_over]:
        whole[name] += 1
    return whole


class AnswerCounts:
    """How many of a phase's tasks each constant answer gets right, over the stream so far."""

    def __init__(self, bound: Decimal) -> None:
        # A wider bound lets an unbalanced stream pass. It is no reason to stop balancing.
        self._bound = min(bound, Decimal("0.5"))
        self.right: Counter[str] = Counter()
        self.planned = 0
        self.by_kind: Counter[tuple[str, str]] = Counter()
        """How many tasks of each kind had each answer. The kind must not give the answer away."""

    def has_room_for(self, task: SampledTask) -> bool:
        """Whether every constant answer would stay within the bound if the task were added."""
        allowed = self._bound * self.planned
        return all(self.right[answer] + 1 <= allowed for answer in constant_answers(task.labeled.outcome))


class PhaseSampler:
    """Samples the serving tasks, or the test tasks, of one window.

    Slots are first allocated by class and kind. The tasks that the certificate requires take theirs. Each
    remaining slot goes to the component, and then the answer, that has had the fewest tasks.
    """

    def __init__(self, window: WindowSampler, phase: Phase, answers: AnswerCounts) -> None:
        self._window, self._answers = window, answers
        self._phase: Phase = phase
        self._context = window.sampler.context
        self._size = window.window.serve if phase == "serve" else window.window.test
        self._tasks: list[SampledTask] = []
        self._target_uses: Counter[CoverageTarget] = Counter()
        self._component_uses: Counter[str] = Counter()
        self._slots: dict[bool, dict[str, int]] = {}
        """How many tasks are still wanted, by class and then by kind."""
        self._targets = window.targets
        if phase == "test" and window.evidence:
            # A test may only ask for a hidden component that the serving tasks have taught.
            self._targets = [t for t in window.targets if not t.hidden or t.component in window.taught]
        self._ordinary = [target for target in self._targets if not target.limit]
        """The targets that need not lie next to a limit."""

    def sample(self) -> list[SampledTask]:
        """The phase's tasks, in random order. Raises `SpecError` if a quota cannot be met."""
        if not self._size:
            return []
        self._answers.planned += self._size
        self._allocate_slots()
        self._cover_components()
        self._ensure_change()
        # The class with fewer answers to choose from goes first, so that the other can make up for it.
        for hidden in sorted((True, False), key=self._distinct_answers):
            self._fill(hidden)
        self._context.stream.shuffle(self._tasks)
        return self._tasks

    def _cover_components(self) -> None:
        """Teach each hidden component, and show each changed one. Changed ones get slots first."""
        changed = dict.fromkeys(target.component for target in self._ordinary if target.changed)
        hidden = dict.fromkeys(target.component for target in self._ordinary if target.hidden)
        for component in sorted(hidden | changed, key=lambda name: (name not in changed, name not in hidden)):
            if component in hidden and self._phase == "serve" and self._teach(component):
                self._window.taught.append(component)
            is_shown = any(component in task.labeled.changed_by for task in self._tasks)
            if component in changed and not is_shown:
                self._add_required([t for t in self._ordinary if t.changed and t.component == component])

    def _targets_of(self, kind: str, hidden: bool) -> list[CoverageTarget]:
        return [target for target in self._ordinary if target.kind == kind and target.hidden == hidden]

    def _distinct_answers(self, hidden: bool) -> int:
        return len({target.answer for target in self._ordinary if target.hidden == hidden})

    def _allocate_slots(self) -> None:
        """Divide the phase between the classes by its quota, and each class among its kinds by weight."""
        weights = self._window.plan.weights
        feasible: dict[bool, list[str]] = {}
        for hidden in (True, False):
            feasible[hidden] = [kind for kind in weights if self._is_feasible(kind, hidden)]
        for kind in weights:
            if kind not in feasible[True] and kind not in feasible[False]:
                self._require_kind(kind, feasible)

        quota = self._hidden_share(has_plain_tasks=bool(feasible[False]))
        hidden_count = int((self._size * quota).to_integral_value(ROUND_HALF_UP))
        for hidden, wanted in ((True, hidden_count), (False, self._size - hidden_count)):
            kinds = feasible[hidden]
            if wanted and not kinds:
                # The quick search may have been unlucky. Try much harder before refusing the scenario.
                kinds = [kind for kind in weights if self._is_feasible(kind, hidden, _FINAL_ATTEMPTS)]
                if not kinds:
                    raise self._quota_failure(hidden)
            self._slots[hidden] = apportion(wanted, {kind: weights[kind] for kind in kinds})

    def _hidden_share(self, *, has_plain_tasks: bool) -> Decimal:
        """The spec's quota or, where it gives none, an even split between the classes that can occur."""
        window = self._window
        if window.plan.hidden is not None:
            return window.plan.hidden
        if not has_plain_tasks:
            return Decimal(1)
        if any(t.hidden and not t.limit and t not in window.abandoned for t in window.targets):
            return Decimal("0.5")
        return Decimal(0)

    def _is_feasible(self, kind: str, hidden: bool, attempts: int = 0) -> bool:
        """Whether a task of this kind and class can be found. With `attempts`, retry abandoned targets."""
        targets = self._targets_of(kind, hidden)
        if not attempts:
            targets = [target for target in targets if target not in self._window.abandoned]
        if not targets:
            return False
        attempts_each = attempts // len(targets)
        return any(self._window.find(target, self._phase, attempts=attempts_each) for target in targets)

    def _require_kind(self, kind: str, feasible: dict[bool, list[str]]) -> None:
        """Search harder for a kind that had no task in either class, and add it to `feasible`.

        A kind that cannot be sampled at all is an error in the spec, unless only its evidence is lacking.
        """
        window = self._window
        for hidden in (False, True):
            if self._is_feasible(kind, hidden, _FINAL_ATTEMPTS):
                feasible[hidden].append(kind)
                return
        targets = [target for target in self._ordinary if target.kind == kind]
        # A target with no component asks least of a task, so its rejections show the real obstacle.
        plain_targets = [target for target in targets if not target.component]
        rejection = window.sampler.rejection(plain_targets or targets)
        untaught = any(t.kind == kind and t.hidden and t not in self._targets for t in window.targets)
        if rejection and not untaught:
            message = f"no task `{kind}` can be sampled in `{window.window.name}`: {rejection}"
            hint = "Say more in its text, or exclude such samples with a `require` line or a rule."
            raise spec_error("unsatisfiable", rejection.span, message, hint)

    def _quota_failure(self, hidden: bool) -> SpecError:
        window, name = self._window, self._window.window.name
        targets = [target for target in self._ordinary if target.hidden == hidden]
        has_hidden_tasks = any(target.hidden and target not in window.abandoned for target in window.targets)
        if hidden and has_hidden_tasks and not targets:
            message = f"with `serve = {window.window.serve}`, `{name}` can teach nothing that could be tested"
            hint = (
                "A hidden rule needs a serving task, and a limit one on each side. Raise `serve`, leave room "
                "for both classes, or write `certificate { evidence = 0 }`."
            )
            return spec_error("unlearnable", window.plan.span, message, hint)
        if not hidden:
            message = f"the quota cannot be met in `{name}`, where no task is Fully Specified"
            hint = "Give that window `hidden = 100%`."
            return window.failure(window.plan.hidden_span, message, targets, hint)
        message = f"the quota cannot be met in `{name}`, where no task is Hidden-Dependent"
        hint = "Make the policy differ from the documents for its tasks, or give that window `hidden = 0%`."
        return window.failure(window.plan.hidden_span, message, targets, hint)

    def _teach(self, component: str) -> bool:
        """Add the serving tasks that teach a hidden component. False if they could not all be added.

        They are one next to each side of each of its limits, and `evidence` that it alone decides.
        """
        window = self._window
        if not window.evidence:
            return True
        targets = [target for target in self._targets if target.component == component]
        for side in dict.fromkeys((target.limit, target.holds) for target in targets if target.limit):
            on_side = [target for target in targets if (target.limit, target.holds) == side]
            options = list(self._near_limit_tasks(on_side))
            if not options:
                continue
            nearest = min(options, key=lambda option: (option.distance, not option.target.changed))
            if not any(self._slots[nearest.target.hidden].values()):
                return False
            window.nearest[side] = nearest.distance
            self._use_slot(nearest.task, nearest.target)

        is_rule = any(target.rule for target in targets)

        def involves_others(task: SampledTask) -> str:
            if is_rule and any(name != component for name in task.labeled.tag.components):
                return "another component had a part"
            return ""

        tags = [task.labeled.tag for task in self._tasks]
        evidence = sum(tag.hidden and tag.components == (component,) for tag in tags)
        teaching = [target for target in targets if target.hidden and not target.limit]
        return all(self._add_required(teaching, involves_others) for _ in range(window.evidence - evidence))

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
            task = self._window.find(target, "serve")
            if task is None:
                return
            distances = (d for side, d in task.distances if side == (target.limit, target.holds))
            yield _NearLimit(min(distances), task, target)

    def _ensure_change(self) -> None:
        """A window that follows a change needs a task whose outcome the change altered."""
        window = self._window
        targets = [target for target in self._ordinary if target.changed]
        if window.plan.change is None or any(task.labeled.tag.changed for task in self._tasks):
            return
        if not self._add_required(targets, attempts=_FINAL_ATTEMPTS // max(len(targets), 1)):
            kind = "serving" if self._phase == "serve" else "test"
            message = f"this change alters the outcome of no {kind} task in `{window.window.name}`"
            hint = "Change something that its tasks depend on, and leave room for them in its size and quota."
            raise window.failure(window.plan.change, message, targets, hint)

    def _add_required(
        self, targets: Sequence[CoverageTarget], veto: Veto | None = None, attempts: int = 0
    ) -> SampledTask | None:
        """Add one task that the certificate requires, for the first of the targets that can be met."""
        for target in self._by_preference(targets):
            has_slot = any(self._slots[target.hidden].values())
            worth_trying = attempts or target not in self._window.abandoned
            if has_slot and worth_trying:
                task = self._window.find(target, self._phase, veto, attempts)
                if task:
                    return self._use_slot(task, target)
        return None

    def _by_preference(self, targets: Sequence[CoverageTarget]) -> list[CoverageTarget]:
        """The targets, best first, with ties in random order."""
        plans = self._context.plan.tasks

        def preference(target: CoverageTarget) -> tuple[bool, ...]:
            # A request of one call teaches best, since its score can be attributed to that call.
            teaches_well = self._phase == "serve" and plans[target.kind].single
            has_own_slot = bool(self._slots[target.hidden].get(target.kind))
            return not teaches_well, not has_own_slot, not target.changed

        shuffled = self._context.stream.sample(targets, len(targets))
        return sorted(shuffled, key=preference)

    def _use_slot(self, task: SampledTask, target: CoverageTarget) -> SampledTask:
        """Accept a required task. If its kind has no slot left, it takes one from the kind with the most."""
        slots = self._slots[target.hidden]
        kind = target.kind
        if not slots.get(kind):
            kind = max(slots, key=slots.__getitem__)
        slots[kind] -= 1
        return self._accept(task, target)

    def _fill(self, hidden: bool) -> None:
        """Fill the remaining slots of one class."""
        slots = self._slots[hidden]
        targets = {kind: self._targets_of(kind, hidden) for kind in slots}
        of_any_kind = list(chain(*targets.values()))
        # Complying is one answer against many refusals. An even split would make it rare.
        weights: dict[tuple[str, str], float] = {}
        for kind in slots:
            answers = {target.answer for target in self._ordinary if target.kind == kind}
            weights[kind, COMPLY] = max(1, 0.7 * (len(answers) - 1))
        # The kinds with the fewest targets go first, so that the others can make up for them.
        for kind in sorted(slots, key=lambda kind: len(targets[kind])):
            for _ in range(slots[kind]):
                added = self._add_next(targets[kind], weights) or self._add_next(of_any_kind, weights)
                if not added:
                    raise self._quota_failure(hidden)

    def _add_next(
        self, targets: Sequence[CoverageTarget], weights: Mapping[tuple[str, str], float]
    ) -> SampledTask | None:
        """Add a task for the least used target. `weights` are the shares of answers, by kind and answer."""
        window = self._window

        def priority(target: CoverageTarget) -> tuple[float, ...]:
            component_uses = self._component_uses[target.component] if target.hidden else 0
            answer = (target.kind, target.answer)
            answer_uses = self._answers.by_kind[answer] / weights.get(answer, 1)
            return component_uses, answer_uses, self._target_uses[target], self._context.stream.random()

        fallback: tuple[SampledTask, CoverageTarget] | None = None
        live_targets = [target for target in targets if target not in window.abandoned]
        for target in sorted(live_targets, key=priority):
            for _ in range(_BALANCE_ATTEMPTS):
                task = window.find(target, self._phase)
                if task is None:
                    break
                if self._answers.has_room_for(task):
                    return self._accept(task, target)
                fallback = fallback or (task, target)
        if fallback is None:
            return None
        # Every task favours an over-represented answer. The certificate decides if the stream still passes.
        return self._accept(*fallback)

    def _accept(self, task: SampledTask, target: CoverageTarget) -> SampledTask:
        outcome = task.labeled.outcome
        self._context.claim(task, self._phase)
        self._tasks.append(task)
        self._target_uses[target] += 1
        if target.hidden:
            self._component_uses[target.component] += 1
        answers = constant_answers(outcome)
        answer = answers[0] if answers and outcome.answer is None else target.answer
        self._answers.by_kind[target.kind, answer] += 1
        self._answers.right.update(answers)
        return task
