"""Fills one window: so many tasks of each class and kind, which teach what the test tasks will ask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain, takewhile

from ...language.diagnostics import SpecError, mistake
from ..episode import Phase
from ..labeling import COMPLY, constant_answers
from .constraints import Number
from .rejection import SampledTask, Veto
from .targets import CoverageTarget
from .window import WindowSampler

_FINAL_ATTEMPTS = 400
"""How many candidates are tried before a scenario is refused."""
_NEAR_LIMIT_SAMPLES = 3
"""Among how many tasks the nearest to a limit is picked."""


def apportion(count: int, weights: Mapping[str, Decimal]) -> dict[str, int]:
    """Whole numbers that add up to `count`, by largest remainder."""
    exact = {name: count * weight / sum(weights.values()) for name, weight in weights.items()}
    whole = {name: int(share) for name, share in exact.items()}
    for name in sorted(exact, key=lambda name: whole[name] - exact[name])[: count - sum(whole.values())]:
        whole[name] += 1
    return whole


class AnswerCounts:
    """How many of a phase's tasks each constant answer gets right, over the stream so far."""

    def __init__(self, bound: Decimal) -> None:
        self._bound = min(bound, Decimal("0.5"))  # A wider bound forgives; it does not ask for less care.
        self.right: Counter[str] = Counter()
        self.planned = 0
        self.by_kind: Counter[tuple[str, str]] = Counter()
        """How many tasks of each kind had each answer. The kind must not give the answer away."""

    def veto(self, found: SampledTask) -> str:
        answers = constant_answers(found.labeled.outcome)
        full = any(self.right[answer] + 1 > self._bound * self.planned for answer in answers)
        return "one constant answer would have scored too well" if full else ""


class PhaseSampler:
    """The serving or the test tasks of a window.

    Slots are first shared out by class and kind. The tasks that the certificate needs take theirs, and each
    that is left goes to the component, or the answer, that has had the fewest.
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
        untaught = phase == "test" and window.evidence
        self._targets = [
            a for a in window.targets if not (untaught and a.hidden and a.component not in window.taught)
        ]
        self._ordinary_targets = [target for target in self._targets if not target.limit]

    def sample(self) -> list[SampledTask]:
        if not self._size:
            return []
        self._answers.planned += self._size
        self._allocate_slots()
        changed = dict.fromkeys(target.component for target in self._ordinary_targets if target.changed)
        hidden = dict.fromkeys(target.component for target in self._ordinary_targets if target.hidden)
        for component in sorted(hidden | changed, key=lambda name: (name not in changed, name not in hidden)):
            if component in hidden and self._phase == "serve" and self._teach(component):
                self._window.taught.append(component)
            if component in changed and not any(component in task.labeled.changed_by for task in self._tasks):
                self._add_required(
                    [
                        target
                        for target in self._ordinary_targets
                        if target.changed and target.component == component
                    ]
                )
        self._ensure_change()
        # The class with fewer answers to choose from goes first, so that the other can make up for it.
        for is_hidden in sorted((True, False), key=self._distinct_answers):
            self._fill(is_hidden)
        self._context.stream.shuffle(self._tasks)
        return self._tasks

    def _distinct_answers(self, hidden: bool) -> int:
        return len({target.answer for target in self._ordinary_targets if target.hidden == hidden})

    def _allocate_slots(self) -> None:
        plan = self._window.plan
        feasible = {
            hidden: [kind for kind in plan.weights if self._is_feasible(kind, hidden)]
            for hidden in (True, False)
        }
        for kind in (kind for kind in plan.weights if kind not in feasible[True] + feasible[False]):
            self._require_kind(kind, feasible)
        quota = plan.hidden
        if quota is None:
            differs = any(
                a.hidden and a not in self._window.abandoned for a in self._window.targets if not a.limit
            )
            quota = Decimal(1 if not feasible[False] else "0.5" if differs else 0)
        count = int((self._size * quota).to_integral_value(ROUND_HALF_UP))
        for hidden, wanted in ((True, count), (False, self._size - count)):
            kinds = feasible[hidden] or [
                k for k in plan.weights if wanted and self._is_feasible(k, hidden, _FINAL_ATTEMPTS)
            ]
            if wanted and not kinds:
                raise self._quota_failure(hidden)
            self._slots[hidden] = apportion(wanted, {kind: plan.weights[kind] for kind in kinds})

    def _is_feasible(self, kind: str, hidden: bool, attempts: int = 0) -> bool:
        targets = [
            target for target in self._ordinary_targets if (target.kind, target.hidden) == (kind, hidden)
        ]
        targets = (
            targets if attempts else [target for target in targets if target not in self._window.abandoned]
        )
        return any(
            self._window.find(target, self._phase, attempts=attempts // len(targets)) for target in targets
        )

    def _require_kind(self, kind: str, feasible: dict[bool, list[str]]) -> None:
        """A kind of task that cannot be sampled at all is a mistake, unless only its evidence is lacking."""
        for hidden in (False, True):
            if self._is_feasible(kind, hidden, _FINAL_ATTEMPTS):
                feasible[hidden].append(kind)
                return
        targets = [target for target in self._ordinary_targets if target.kind == kind]
        rejection = self._window.sampler.rejection(
            [target for target in targets if not target.component] or targets
        )
        untaught = any(a.kind == kind and a.hidden and a not in self._targets for a in self._window.targets)
        if rejection and not untaught:
            message = f"no task `{kind}` can be drawn in `{self._window.window.name}`: {rejection}"
            hint = "Say more in its text, or keep such draws out with a `require` line or a rule."
            raise mistake("unsatisfiable", rejection.span, message, hint)

    def _quota_failure(self, hidden: bool) -> SpecError:
        window, name = self._window, self._window.window.name
        targets = [target for target in self._ordinary_targets if target.hidden == hidden]
        if (
            hidden
            and not targets
            and any(target.hidden and target not in window.abandoned for target in window.targets)
        ):
            message = f"with `serve = {window.window.serve}`, `{name}` can teach nothing that could be tested"
            hint = (
                "A hidden rule needs a serving task, and a limit one on each side. Raise `serve`, leave room "
                "for both classes, or write `certificate { evidence = 0 }`."
            )
            return mistake("unlearnable", window.plan.span, message, hint)
        if not hidden:
            message = f"the quota cannot be met in `{name}`, where no task is Fully Specified"
            return window.failure(
                window.plan.hidden_span, message, targets, "Give that window `hidden = 100%`."
            )
        message = f"the quota cannot be met in `{name}`, where no task is Hidden-Dependent"
        hint = "Make the policy differ from the documents for its tasks, or give that window `hidden = 0%`."
        return window.failure(window.plan.hidden_span, message, targets, hint)

    def _teach(self, component: str) -> bool:
        """Serving tasks next to each of a component's limits, and others that it alone decides."""
        window = self._window
        targets = [target for target in self._targets if target.component == component and window.evidence]
        for side in dict.fromkeys((target.limit, target.holds) for target in targets if target.limit):
            if anchors := list(
                self._near_limit_tasks([target for target in targets if (target.limit, target.holds) == side])
            ):
                distance, found, target = min(anchors, key=lambda anchor: (anchor[0], not anchor[2].changed))
                if not any(self._slots[target.hidden].values()):
                    return False
                window.nearest[side] = distance
                self._use_slot(found, target)

        def involves_others(found: SampledTask) -> str:
            others = [name for name in found.labeled.tag.components if name != component]
            return "another component had a part" if others and any(target.rule for target in targets) else ""

        own = [target for target in targets if target.hidden and not target.limit]
        have = sum(
            task.labeled.tag.hidden and task.labeled.tag.components == (component,) for task in self._tasks
        )
        return all(self._add_required(own, involves_others) for _ in range(window.evidence - have))

    def _near_limit_tasks(
        self, targets: Sequence[CoverageTarget]
    ) -> Iterator[tuple[Number, SampledTask, CoverageTarget]]:
        """Some tasks on one side of a limit. Only sampling tells of which class the nearest ones are."""
        for sort in dict.fromkeys((target.hidden, target.changed) for target in targets):
            for target in self._by_preference(
                [target for target in targets if (target.hidden, target.changed) == sort]
            ):
                finds = list(
                    takewhile(bool, (self._window.find(target, "serve") for _ in range(_NEAR_LIMIT_SAMPLES)))
                )
                for found in filter(None, finds):
                    yield (
                        min(d for side, d in found.distances if side == (target.limit, target.holds)),
                        found,
                        target,
                    )
                if finds:
                    break

    def _ensure_change(self) -> None:
        window = self._window
        targets = [target for target in self._ordinary_targets if target.changed]
        if window.plan.change is None or any(found.labeled.tag.changed for found in self._tasks):
            return
        if not self._add_required(targets, attempts=_FINAL_ATTEMPTS // max(len(targets), 1)):
            kind = "serving" if self._phase == "serve" else "test"
            message = f"this change alters the outcome of no {kind} task in `{window.window.name}`"
            hint = "Change something that its tasks hang on, and leave room for them in its size and quota."
            raise window.failure(window.plan.change, message, targets, hint)

    def _add_required(
        self, targets: Sequence[CoverageTarget], veto: Veto | None = None, attempts: int = 0
    ) -> SampledTask | None:
        """One task that the certificate needs."""
        for target in self._by_preference(targets):
            if any(self._slots[target.hidden].values()) and (
                attempts or target not in self._window.abandoned
            ):
                found = self._window.find(target, self._phase, veto, attempts)
                if found:
                    return self._use_slot(found, target)
        return None

    def _by_preference(self, targets: Sequence[CoverageTarget]) -> list[CoverageTarget]:
        """A plain request teaches best, since its score can be put down to one call."""
        tasks = self._context.plan.tasks

        def preference(target: CoverageTarget) -> tuple[bool, ...]:
            single = self._phase == "serve" and tasks[target.kind].single
            return not single, not self._slots[target.hidden].get(target.kind), not target.changed

        return sorted(self._context.stream.sample(targets, len(targets)), key=preference)

    def _use_slot(self, found: SampledTask, target: CoverageTarget) -> SampledTask:
        """A needed task takes another kind's slot if its own has none left."""
        slots = self._slots[target.hidden]
        slots[target.kind if slots.get(target.kind) else max(slots, key=slots.__getitem__)] -= 1
        return self._accept(found, target)

    def _fill(self, hidden: bool) -> None:
        """The kinds with the fewest targets go first, so that the others can make up for them."""
        slots = self._slots[hidden]
        targets = {
            kind: [a for a in self._ordinary_targets if (a.kind, a.hidden) == (kind, hidden)]
            for kind in slots
        }
        answers = {
            kind: {target.answer for target in self._ordinary_targets if target.kind == kind}
            for kind in slots
        }
        weights = {(kind, COMPLY): max(1, 0.7 * (len(answers[kind]) - 1)) for kind in slots}
        for kind in sorted(slots, key=lambda kind: len(targets[kind])):
            for _ in range(slots[kind]):
                if not self._add_next(targets[kind], weights) and not self._add_next(
                    list(chain(*targets.values())), weights
                ):
                    raise self._quota_failure(hidden)

    def _add_next(
        self, targets: Sequence[CoverageTarget], weights: Mapping[tuple[str, str], float]
    ) -> SampledTask | None:
        window, stream = self._window, self._context.stream

        def priority(target: CoverageTarget) -> tuple[float, ...]:
            likely = self._answers.by_kind[target.kind, target.answer] / weights.get(
                (target.kind, target.answer), 1
            )
            return (
                self._component_uses[target.component] * target.hidden,
                likely,
                self._target_uses[target],
                stream.random(),
            )

        fallback: tuple[SampledTask, CoverageTarget] | None = None
        for target in sorted((target for target in targets if target not in window.abandoned), key=priority):
            for _ in range(3):
                found = window.find(target, self._phase)
                if found is None:
                    break
                if not self._answers.veto(found):
                    return self._accept(found, target)
                fallback = fallback or (found, target)
        return fallback and self._accept(*fallback)

    def _accept(self, found: SampledTask, target: CoverageTarget) -> SampledTask:
        answers = constant_answers(found.labeled.outcome)
        self._context.claim(found, self._phase)
        self._tasks.append(found)
        self._target_uses[target] += 1
        self._component_uses[target.component] += target.hidden
        answer = answers[0] if answers and found.labeled.outcome.answer is None else target.answer
        self._answers.by_kind[target.kind, answer] += 1
        self._answers.right.update(answers)
        return found
