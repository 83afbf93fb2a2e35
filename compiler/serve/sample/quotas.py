"""Fills one phase of a window with the right number of tasks of each class and kind.

A task's *class* is whether it is hidden, so `hidden: bool` stands for a class throughout. The quota divides
the slots between the classes. The two must look alike, or an agent could tell from a request whether to trust
the documents. So most Fully Specified slots go to tasks that are hidden under the decoy, and the hidden slots
to tasks that are not. A task on which the two policies agree can be answered without scores, so tests have
few of those.

Among serving tasks, the truth must not have more to itself than the decoy, or counting would tell them apart.
An even split gives it more, since the Fully Specified half also holds the plain tasks. The surplus goes to
tasks that are hidden under both policies. Where there are none, as with a single limit, a sampled truth gives
up slots instead, unless the spec states a quota.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal

from ...language import ir
from ...language.diagnostics import SpecError, spec_error
from ..episode import Phase
from .coverage import PolicyCoverage
from .rejection import SampledTask
from .slots import AnswerCounts, PhaseSlots, TaskGroup, apportion
from .targets import CoverageTarget, actions_of
from .window import WindowSampler

_FINAL_ATTEMPTS = 400
"""How many candidates are tried before a scenario is refused."""
_PLAIN_SHARE = Decimal("0.1")
"""The share of the Fully Specified slots that is kept for the rules which the documents get right.

It is also the informedness that an agent gains by knowing which requests no policy could hide.
"""


class PhaseSampler:
    """Samples the serving tasks, or the test tasks, of one window.

    Slots are first allocated by group and kind. The tasks that the certificate requires take theirs, and
    then the decoy's. Each other slot goes to the component, and then the answer, with the fewest tasks.
    """

    def __init__(self, window: WindowSampler, phase: Phase, answers: AnswerCounts) -> None:
        self._window = window
        self._phase: Phase = phase
        self._context = window.sampler.context
        self._size = window.window.serve if phase == "serve" else window.window.test
        self._slots = PhaseSlots(self._context, phase, answers)
        self._decoy_kinds: set[str] = set()
        """The kinds of which the decoy can have tasks to itself."""
        self._truth, self._decoy = (
            PolicyCoverage(window, self._slots),
            PolicyCoverage(window.rival, self._slots),
        )

    def sample(self) -> list[SampledTask]:
        """The phase's tasks, in random order. Raises `SpecError` if a quota cannot be met."""
        if not self._size:
            return []
        self._slots.answers.planned += self._size
        self._allocate_slots()
        has_decoys = self._slots.free[TaskGroup.DECOY].total() > 0
        self._truth.cover_components()
        self._ensure_change()
        if has_decoys or self._phase == "serve":
            self._decoy.cover_components()
        steps = [self._fill_hidden, self._fill_decoys, self._fill_plain]
        if not has_decoys and self._distinct_answers(False) < self._distinct_answers(True):
            # The class with fewer answers to choose from goes first, so that the other can make up for it.
            steps.reverse()
        for fill in steps:
            fill()
        self._context.stream.shuffle(self._slots.tasks)
        return self._slots.tasks

    def _any_targets(self, hidden: bool) -> list[CoverageTarget]:
        """The truth's targets of a class, whatever the decoy makes of their tasks."""
        return self._truth.having(hidden=hidden, rival_hidden=None)

    def _distinct_answers(self, hidden: bool) -> int:
        return len({target.answer for target in self._any_targets(hidden)})

    def _allocate_slots(self) -> None:
        """Divide the phase between the classes by its quota, and each class among its kinds by weight."""
        exclusive_kinds = self._feasible(self._truth, self._truth.exclusive)
        feasible = {
            True: exclusive_kinds or self._feasible(self._truth, self._any_targets(True)),
            False: self._feasible(self._truth, self._any_targets(False)),
        }
        for kind in self._window.plan.weights:
            if kind not in feasible[True] and kind not in feasible[False]:
                self._require_kind(kind, feasible)

        quota = self._hidden_share(has_plain_tasks=bool(feasible[False]))
        hidden_count = int((self._size * quota).to_integral_value(ROUND_HALF_UP))
        for hidden, wanted in ((True, hidden_count), (False, self._size - hidden_count)):
            if wanted and not feasible[hidden]:
                # The quick search may have been unlucky. Try much harder before refusing the scenario.
                feasible[hidden] = self._feasible(self._truth, self._any_targets(hidden), _FINAL_ATTEMPTS)
                if not feasible[hidden]:
                    raise self._quota_failure(hidden)
        self._slots.free[TaskGroup.HIDDEN] = self._apportion(hidden_count, feasible[True])
        self._allocate_fully_specified(self._size - hidden_count, feasible[False], hidden_count)

    def _allocate_fully_specified(self, count: int, kinds: Sequence[str], hidden_count: int) -> None:
        """Kinds that no policy could hide keep their share. Of the other slots, the decoy gets most."""
        by_kind = self._apportion(count, kinds)
        never_hidden = Counter({kind: by_kind[kind] for kind in kinds if not self._is_hideable(kind)})
        least_plain = int((count * _PLAIN_SHARE).to_integral_value(ROUND_HALF_UP))
        if self._phase == "test":
            never_hidden = self._within_joint_share(never_hidden, count, kinds, least_plain)
        decoy_count = count - max(never_hidden.total(), least_plain)
        if self._phase == "serve" or not hidden_count:
            # A learner sees all serving tasks, so the policy with more of them would stand out.
            decoy_count = min(decoy_count, hidden_count)
        decoy_kinds = self._feasible(self._decoy, self._decoy.exclusive) if decoy_count else []
        self._decoy_kinds = set(decoy_kinds)
        decoys = self._apportion(decoy_count, decoy_kinds)
        unfilled = list((by_kind - decoys - never_hidden).elements())
        other_plain = self._context.stream.sample(unfilled, count - decoys.total() - never_hidden.total())
        self._slots.free[TaskGroup.DECOY] = decoys
        self._slots.free[TaskGroup.PLAIN] = never_hidden + Counter(other_plain)

    def _within_joint_share(
        self, slots: Counter[str], count: int, kinds: Sequence[str], least: int
    ) -> Counter[str]:
        """Some kinds' slots, cut at random to their joint share of `count`, but to no fewer than `least`.

        Each of several rare kinds may have been rounded up, and together they would be free informedness.
        """
        weights = self._window.plan.weights
        share = Decimal(sum(weights[kind] for kind in slots)) / (sum(weights[kind] for kind in kinds) or 1)
        most = max(least, int((count * share).to_integral_value(ROUND_HALF_UP)))
        if slots.total() <= most:
            return slots
        return Counter(self._context.stream.sample(list(slots.elements()), most))

    def _apportion(self, count: int, kinds: Sequence[str]) -> Counter[str]:
        weights = self._window.plan.weights
        return apportion(count, {kind: weights[kind] for kind in kinds})

    def _is_hideable(self, name: str) -> bool:
        """Whether some policy that the spec could have bears on a kind of task."""
        kind, hideable = self._context.plan.tasks[name].kind, self._window.hideable
        actions = set(actions_of(kind))
        rules = (rule for rule in self._context.plan.hidden.rules if rule.name in hideable)
        params = ir.variables(kind.answer) if kind.answer else ()
        return any(actions.intersection(rule.actions) for rule in rules) or not hideable.isdisjoint(params)

    def _hidden_share(self, *, has_plain_tasks: bool) -> Decimal:
        """The spec's quota or, where it gives none, an even split between the classes that can occur."""
        if self._window.plan.hidden is not None:
            return self._window.plan.hidden
        if not has_plain_tasks:
            return Decimal(1)
        return Decimal("0.5") if self._has_hidden_tasks() else Decimal(0)

    def _has_hidden_tasks(self) -> bool:
        window = self._window
        targets = (t for t in window.targets if t.hidden and not t.limit and t.rival_hidden is None)
        return any(target not in window.abandoned for target in targets)

    def _feasible(
        self, side: PolicyCoverage, targets: Sequence[CoverageTarget], attempts: int = 0
    ) -> list[str]:
        """The kinds for which one of the targets can be met. With `attempts`, retry abandoned targets."""
        window = side.window
        kinds = []
        for kind in window.plan.weights:
            of_kind = [t for t in targets if t.kind == kind and (attempts or t not in window.abandoned)]
            if any(window.can_meet(target, self._phase, attempts // len(of_kind)) for target in of_kind):
                kinds.append(kind)
        return kinds

    def _require_kind(self, kind: str, feasible: dict[bool, list[str]]) -> None:
        """Search harder for a kind that had no task in either class, and add it to `feasible`.

        A kind that cannot be sampled at all is an error in the spec, unless only its evidence is lacking.
        """
        window = self._window
        targets = {
            hidden: [t for t in self._any_targets(hidden) if t.kind == kind] for hidden in (False, True)
        }
        for hidden, of_class in targets.items():
            if self._feasible(self._truth, of_class, _FINAL_ATTEMPTS):
                feasible[hidden].append(kind)
                return
        # A target with no component asks least of a task, so its rejections show the real obstacle.
        plain_targets = [target for target in targets[False] if not target.component]
        rejection = window.sampler.rejection(plain_targets or targets[True])
        untaught = any(t.kind == kind and t.hidden and t not in self._truth.targets for t in window.targets)
        if rejection and not untaught:
            message = f"no task `{kind}` can be sampled in `{window.window.name}`: {rejection}"
            hint = "Say more in its text, or exclude such samples with a `require` line or a rule."
            raise spec_error("unsatisfiable", rejection.span, message, hint)

    def _quota_failure(self, hidden: bool) -> SpecError:
        window, name = self._window, self._window.window.name
        targets = self._any_targets(hidden)
        if hidden and self._has_hidden_tasks() and not targets:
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

    def _ensure_change(self) -> None:
        """A window that follows a change needs a task whose outcome the change altered."""
        window = self._window
        targets = [t for t in self._truth.ordinary if t.changed and t.rival_hidden is None]
        if window.plan.change is None or any(task.labeled.tag.changed for task in self._slots.tasks):
            return
        if not self._truth.add_required(targets, attempts=_FINAL_ATTEMPTS // max(len(targets), 1)):
            kind = "serving" if self._phase == "serve" else "test"
            message = f"this change alters the outcome of no {kind} task in `{window.window.name}`"
            hint = "Change something that its tasks depend on, and leave room for them in its size and quota."
            raise window.failure(window.plan.change, message, targets, hint)

    def _free_slots(self, group: TaskGroup, targets: Sequence[CoverageTarget]) -> list[str]:
        """Each free slot's kind. Those with the fewest targets go first, so others can make up for them."""
        choices = Counter(target.kind for target in targets)
        return sorted(self._slots.free[group].elements(), key=choices.__getitem__)

    def _fill_hidden(self) -> None:
        truth, group = self._truth, TaskGroup.HIDDEN
        shared = truth.having(hidden=True, rival_hidden=True)
        kinds = self._free_slots(group, truth.exclusive)
        for_shared = self._context.stream.sample(range(len(kinds)), min(self._surplus(), len(kinds)))
        may_give_up_slots = self._may_give_up(kinds)
        unshared = []
        for position, kind in enumerate(kinds):
            if position in for_shared and truth.add_next(shared, group, kind):
                continue
            if position in for_shared and may_give_up_slots:
                unshared.append(kind)
            else:
                self._add_hidden(kind)
        self._divide_evenly(unshared)

    def _may_give_up(self, kinds: Sequence[str]) -> bool:
        """Whether hidden slots of these kinds may go to the decoy.

        A stated quota is exact, and a policy that is not sampled is known from the spec whatever the counts.
        """
        window = self._window
        return window.plan.hidden is None and bool(window.uncertain) and self._decoy_kinds.issuperset(kinds)

    def _add_hidden(self, kind: str) -> None:
        for targets in (self._truth.exclusive, self._any_targets(True)):
            if self._truth.add_next(targets, TaskGroup.HIDDEN, kind, at_any_cost=True):
                return
        raise self._quota_failure(True)

    def _divide_evenly(self, kinds: Sequence[str]) -> None:
        """Give the truth and the decoy half each of some hidden slots. An odd one becomes plain."""
        half = len(kinds) // 2
        for kind in kinds[:half]:
            self._add_hidden(kind)
        for position, kind in enumerate(kinds[half:]):
            self._slots.reassign(kind, TaskGroup.DECOY if position < half else TaskGroup.PLAIN)

    def _surplus(self) -> int:
        """How many more serving tasks the truth would have to itself than the decoy.

        So many are better spent on tasks that are hidden under both.
        """
        if self._phase == "test":
            return 0
        free, tasks = self._slots.free, self._slots.tasks
        lead = sum(bool(task.labeled.tag.hidden) - task.is_hidden_under_rival for task in tasks)
        return max(0, lead + free[TaskGroup.HIDDEN].total() - free[TaskGroup.DECOY].total())

    def _fill_decoys(self) -> None:
        """Slots become plain where the decoy has no task, or none with an answer that is still wanted."""
        decoy, free = self._decoy, self._slots.free
        for kind in self._free_slots(TaskGroup.DECOY, decoy.exclusive):
            if not decoy.add_next(decoy.exclusive, TaskGroup.DECOY, kind):
                break
        free[TaskGroup.PLAIN] += free[TaskGroup.DECOY]
        free[TaskGroup.DECOY].clear()

    def _fill_plain(self) -> None:
        """Plain tasks lie near their policy's limits too, so among serving tasks the two take turns."""
        sides = [self._truth, self._decoy] if self._phase == "serve" else [self._truth]
        self._context.stream.shuffle(sides)
        anything = self._any_targets(False)
        for position, kind in enumerate(self._free_slots(TaskGroup.PLAIN, anything)):
            side = sides[position % len(sides)]
            targets = [t for t in side.having(hidden=False, rival_hidden=False) if t.kind == kind]
            added = side.add_next(targets, TaskGroup.PLAIN, kind)
            if not (added or self._truth.add_next(anything, TaskGroup.PLAIN, kind, at_any_cost=True)):
                raise self._quota_failure(False)
