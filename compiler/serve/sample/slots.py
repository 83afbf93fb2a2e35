"""The allocator: fills one phase of a window with tasks, for both timelines alike.

A task's *class* is whether it is hidden. The quota must hold under either timeline, so the tasks that only
the first hides are as many as those that only the second does. Each is Fully Specified under the other. That
leaves no room for tasks that neither hides, unless as many are hidden under both. Such tasks can be answered
without scores, so tests have few of them.

The tasks that the certificate requires come first, and take whichever slots they turn out to fit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain, cycle, islice, zip_longest

from ...language.diagnostics import SpecError, spec_error
from ..episode import Phase
from ..model import ServeBounds
from ..world.labeling import COMPLY, constant_answers
from .rejection import SampledTask, Veto
from .targets import TIMELINES, CoverageTarget, Slot
from .window import WindowSampler

EVEN = Decimal("0.5")
"""The share of hidden tasks, unless the spec states one."""

_AGREED_SHARE = {"serve": 0.2, "test": 0.05}
"""Of each class, the most that goes by choice to tasks on which the timelines agree."""
_DISPUTED_SHARE = 0.25
"""Of the hidden tasks, those on an amount or a taste that each timeline has in its own way."""
_CHANGED_SHARE = 0.6
"""Of each class, the tasks that are to turn on the last change, as far as there are any."""
_BALANCE, _BALANCE_ATTEMPTS = 0.75, 3
"""An answer is avoided once it has this part of what the certificate allows, for so many candidates."""

_OWN = Slot.FIRST, Slot.SECOND


class Tally:
    """What one phase has had, over the stream so far."""

    def __init__(self, bounds: ServeBounds) -> None:
        self._bounds = bounds
        self.slots: Counter[Slot] = Counter()
        self.planned_hidden = 0
        self.right: list[Counter[str]] = [Counter() for _ in TIMELINES]
        """By timeline, how many tasks each constant answer gets right."""
        self.answers: Counter[tuple[int, str, str]] = Counter()
        """By timeline, kind and answer. The kind must not give the answer away."""

    def add(self, task: SampledTask, target: CoverageTarget) -> None:
        self.slots[task.slot] += 1
        outcome = task.labels[target.timeline].outcome
        given = constant_answers(outcome) if outcome.answer is None else []
        self.answers[target.timeline, target.kind, given[0] if given else target.answer] += 1
        for right, labeled in zip(self.right, task.labels, strict=True):
            right.update(constant_answers(labeled.outcome))

    def times_right(self, answer: str) -> float:
        """What the certificate holds to its bound."""
        counts = [right[answer] for right in self.right]
        return max(counts) if self._bounds.is_constant_stated else sum(counts) / len(counts)

    def is_overused(self, answer: str) -> bool:
        return self.times_right(answer) > _BALANCE * float(self._bounds.constant) * self.slots.total()


class SlotAllocator:
    """Samples the serving tasks, or the test tasks, of one window."""

    def __init__(self, window: WindowSampler, phase: Phase, tally: Tally) -> None:
        self._window, self._tally, self._stream = window, tally, window.context.stream
        self._phase: Phase = phase
        self._size = window.window.serve if phase == "serve" else window.window.test
        self._share = EVEN if window.plan.hidden is None else window.plan.hidden
        self._quota = int((self._size * self._share).to_integral_value(ROUND_HALF_UP))
        self._is_exact = phase == "test" or len(window.timelines) == 1
        """Teaching two timelines can take more tasks of a class than the quota has."""
        self._tasks: list[SampledTask] = []
        self._targets = window.targets
        if phase == "test" and window.evidence:
            taught = window.taught
            self._targets = [t for t in window.targets if not t.hidden or (t.timeline, t.component) in taught]
        self._by_slot = {slot: [t for t in self._targets if t.slot and slot.takes(t.slot)] for slot in Slot}
        self._fillable: dict[Slot, bool] = {}
        # The first three count by timeline and class.
        self._counts: Counter[tuple[int, bool]] = Counter()
        self._changed: Counter[tuple[int, bool]] = Counter()
        self._kinds: Counter[tuple[int, bool, str]] = Counter()
        self._components: Counter[tuple[int, str]] = Counter()
        self._uses: Counter[CoverageTarget] = Counter()

    def sample(self) -> list[SampledTask]:
        """The phase's tasks, in random order. Raises `SpecError` if the quota or a demand cannot be met."""
        if not self._size:
            return []
        self._tally.planned_hidden += self._quota
        self._begin_slot()
        if self._phase == "serve":
            self._teach()
        untested = [own for own in self._window.timelines if not self._show_change(own)]
        while len(self._tasks) < self._size and (slots := self._plan()):
            self._stream.shuffle(slots)
            all(map(self._fill, slots))  # A slot that runs out of tasks calls for another plan.
        self._check(untested)
        self._stream.shuffle(self._tasks)
        return self._tasks

    # ---- What the certificate requires

    def _teach(self) -> None:
        """Teach each hidden component, and show each changed one. The timelines take turns."""
        queues = []
        for own in self._window.timelines:
            targets = [t for t in self._targets if t.timeline == own and (t.hidden or t.changed)]
            targets.sort(key=lambda t: (not t.changed, not t.hidden, t.rival_hidden is not False))
            if self._is_exact:  # The slots may run out, and one that teaches can show a change as well.
                teachable = {t.component for t in targets if t.hidden}
                targets.sort(key=lambda t: (not t.changed, t.component not in teachable))
            queues.append(dict.fromkeys((own, target.component) for target in targets))
        for own, name in filter(None, chain(*zip_longest(*queues))):
            targets = [t for t in self._targets if (t.timeline, t.component) == (own, name)]
            if any(t.hidden for t in targets) and self._add_evidence(own, name, targets):
                self._window.taught.add((own, name))
            if not any(name in task.labels[own].changed_by for task in self._tasks):
                self._require([t for t in targets if t.changed])

    def _add_evidence(self, own: int, name: str, targets: Sequence[CoverageTarget]) -> bool:
        """Add a task next to each side of a component's limits, and enough that it alone decides."""
        if not self._window.evidence:
            return True
        for side in dict.fromkeys((t.limit, t.holds) for t in targets if t.limit):
            options = []
            for hidden in (True, False):  # Only sampling tells which class the nearest tasks have.
                alike = [t for t in targets if (t.limit, t.holds, t.hidden) == (*side, hidden)]
                for task, target in islice(self._found(alike), 1):
                    options.append((min(d for each, d in task.distances if each == side), task, target))
            if options and not self._take_if_room(*min(options, key=lambda option: option[0])[1:]):
                return False

        def involves_others(task: SampledTask) -> str:
            is_alone = task.labels[own].tag.components == (name,) or not targets[0].rule
            return "" if is_alone else "another component had a part"

        tags = (task.labels[own].tag for task in self._tasks)
        evidence = sum(tag.components == (name,) for tag in tags if tag.hidden)
        teaching = [t for t in targets if t.hidden and not t.limit]
        return all(self._require(teaching, involves_others) for _ in range(self._window.evidence - evidence))

    def _show_change(self, own: int) -> bool:
        """A window that follows a change needs a task whose outcome the change altered."""
        if self._window.plan.change is None or self._changed[own, True] or self._changed[own, False]:
            return True
        targets = [t for t in self._targets if t.timeline == own and t.changed]
        attempts = self._window.final_attempts // (len(targets) or 1)
        # A tool's new fee alters the tables, although the same calls stay right.
        policies, world = self._window.sampler.policies[own], self._window.context.referee.world
        before = (policies.previous or policies.truth).values
        moves_world = any(policies.truth.values[name] != before[name] for name in world.params)
        return self._require(targets) or self._require(targets, attempts=attempts) or moves_world

    def _require(
        self, targets: Sequence[CoverageTarget], veto: Veto | None = None, attempts: int = 0
    ) -> bool:
        """Add one task, for the first of the targets that can be met and has room."""
        targets = [t for t in targets if self._has_room(t.timeline, t.hidden)]
        return any(self._take_if_room(*found) for found in self._found(targets, veto, attempts))

    def _found(
        self, targets: Sequence[CoverageTarget], veto: Veto | None = None, attempts: int = 0
    ) -> Iterator[tuple[SampledTask, CoverageTarget]]:
        def preference(target: CoverageTarget) -> tuple[bool, ...]:
            # A request of one call teaches best, since its score can be attributed to that call.
            teaches_well = self._phase == "serve" and self._window.context.plan.tasks[target.kind].single
            is_telling = target.slot in _OWN
            return target.slot is None, not teaches_well, not is_telling, not target.changed

        for target in sorted(self._stream.sample(targets, len(targets)), key=preference):
            if task := self._window.find(target, self._phase, veto=veto, attempts=attempts):
                yield task, target

    def _has_room(self, own: int, hidden: bool) -> bool:
        most = self._quota if hidden else self._size - self._quota
        is_bound = self._is_exact and self._window.plan.hidden is not None
        return len(self._tasks) < self._size and not (is_bound and self._counts[own, hidden] >= most)

    def _take_if_room(self, task: SampledTask, target: CoverageTarget) -> bool:
        has_room = all(self._has_room(own, bool(task.labels[own].tag.hidden)) for own in TIMELINES)
        if has_room:
            self._take(task, target)
        return has_room

    # ---- The other slots

    def _plan(self) -> list[Slot]:
        """The slots that are left, as near to the quota under each timeline as the fillable ones allow."""
        can_fill, left = self._can_fill, self._size - len(self._tasks)
        wanted = [max(0, self._quota - self._counts[own, True]) for own in TIMELINES]
        under_both, agreed, disputed = min(wanted), 0, 0
        if under_both and all(map(can_fill, _OWN)):
            agreed, disputed = self._allowances(under_both)
            under_both = min(under_both, agreed + max(disputed, sum(wanted) - left))
        slots = [Slot.DISPUTED] * disputed
        if under_both > disputed and can_fill(Slot.SHARED):
            slots += [Slot.SHARED] * (under_both - disputed)
        # The timelines take turns, so they lose alike if the list has to be cut.
        turns = [
            (n, own) for own in TIMELINES for n in range(wanted[own] - len(slots)) if can_fill(_OWN[own])
        ]
        # A stated quota has room only for those that a shared one frees.
        if self._window.plan.hidden is None:
            slots += [Slot.PLAIN] * agreed
        slots += (_OWN[own] for _, own in sorted(turns, reverse=True))
        if len(slots) < left:
            slots += islice(cycle([Slot.PLAIN] if can_fill(Slot.PLAIN) else filter(can_fill, Slot)), left)
        return slots[:left]

    def _allowances(self, most: int) -> tuple[int, int]:
        """How many more tasks of each class may be agreed on, and how many hidden ones disputed."""
        if not self._can_fill(Slot.PLAIN):
            return 0, 0
        had, hidden = self._tally.slots, self._tally.planned_hidden
        agreed = int(_AGREED_SHARE[self._phase] * hidden)
        agreed -= max(had[Slot.SHARED], had[Slot.PLAIN] - had[Slot.DISPUTED])
        disputed = min(most, int(_DISPUTED_SHARE * hidden) - had[Slot.DISPUTED])
        return max(0, agreed), disputed if disputed > 0 and self._can_fill(Slot.DISPUTED) else 0

    def _can_fill(self, slot: Slot) -> bool:
        if slot not in self._fillable:
            targets = list(self._in_turn(slot, self._by_slot[slot]))
            self._fillable[slot] = self._window.can_meet_any(targets, self._phase, slot)
        return self._fillable[slot]

    def _fill(self, slot: Slot) -> bool:
        live = [t for t in self._by_slot[slot] if (t, slot) not in self._window.abandoned]
        # The last change comes before the kinds' shares only in tests, which no agent can count.
        pools = [list(filter(self._is_change_due, live)), live] if self._phase == "test" else [live]
        for target in chain.from_iterable(self._in_turn(slot, pool) for pool in pools):
            for attempt in range(1, _BALANCE_ATTEMPTS + 1):
                task = self._window.find(target, self._phase, slot)
                if task is None:
                    break
                answers = set(constant_answers(task.labels[target.timeline].outcome)) - {target.answer}
                if attempt == _BALANCE_ATTEMPTS or not any(map(self._tally.is_overused, answers)):
                    self._take(task, target)
                    return True
        self._fillable[slot] = False
        return False

    def _in_turn(self, slot: Slot, targets: Sequence[CoverageTarget]) -> Iterator[CoverageTarget]:
        """From the kind that is furthest behind its share, and within a kind from the least used."""
        tally, random, weights = self._tally, self._stream.random, self._window.plan.weights

        def lead(kind: str) -> float:
            count = sum(self._kinds[own, bool(slot.value[own]), kind] for own in TIMELINES) / len(TIMELINES)
            return (count + random()) / float(weights[kind])

        for kind in sorted(dict.fromkeys(target.kind for target in targets), key=lead):
            of_kind = [target for target in targets if target.kind == kind]
            # Complying is one answer against many refusals. An even split would make it rare.
            comply_weight = max(1, 0.7 * (len({target.answer for target in of_kind}) - 1))
            yield from sorted(
                of_kind,
                key=lambda t: (
                    tally.is_overused(t.answer),
                    not self._is_change_due(t),
                    self._components[t.timeline, t.component] if t.hidden else 0,
                    tally.answers[t.timeline, kind, t.answer] / (comply_weight if t.answer == COMPLY else 1),
                    self._uses[t],
                    random(),
                ),
            )

    def _is_change_due(self, target: CoverageTarget) -> bool:
        group = target.timeline, target.hidden
        return target.changed and self._changed[group] < _CHANGED_SHARE * (self._counts[group] + 1)

    def _take(self, task: SampledTask, target: CoverageTarget) -> None:
        self._window.context.claim(task, self._phase)
        self._tasks.append(task)
        self._tally.add(task, target)
        self._uses[target] += 1
        self._components[target.timeline, target.component] += target.hidden
        for own, labeled in enumerate(task.labels):
            hidden = bool(labeled.tag.hidden)
            self._counts[own, hidden] += 1
            self._changed[own, hidden] += bool(labeled.tag.changed)
            self._kinds[own, hidden, target.kind] += 1
        self._begin_slot()

    def _begin_slot(self) -> None:
        self._window.context.begin_slot(f"{self._window.window.name}/{self._phase}/{len(self._tasks)}")

    # ---- Refusals

    def _check(self, untested: Sequence[int]) -> None:
        """`untested` are the timelines for whose change no task was found."""
        window, name = self._window, self._window.window.name
        if len(self._tasks) < self._size:
            window.check_kinds(self._tasks)
            raise self._quota_failure(0, hidden=False)
        for own in window.timelines:
            count = self._counts[own, True]
            if self._quota and not count and self._is_untaught(own):
                message = (
                    f"with `serve = {window.window.serve}`, `{name}` can teach nothing that could be tested"
                )
                hint = (
                    "A hidden rule needs a serving task, and a limit one on each side. Raise `serve`, leave "
                    "room for both classes, or write `certificate { evidence = 0 }`."
                )
                raise spec_error("unlearnable", window.plan.span, message, hint)
            if (
                self._is_exact
                and window.plan.hidden is not None
                and abs(count - self._share * self._size) >= 1
            ):
                raise self._quota_failure(own, hidden=count < self._quota)
        if untested and window.plan.change:
            kind = "serving" if self._phase == "serve" else "test"
            message = f"this change alters the outcome of no {kind} task in `{name}`"
            hint = "Change something that its tasks depend on, and leave room for them in its size and quota."
            raise window.failure(window.plan.change, message, (t for t in self._targets if t.changed), hint)

    def _is_untaught(self, own: int) -> bool:
        """Whether a timeline has hidden tasks, of which none may be a test."""
        abandoned = {target for target, _ in self._window.abandoned}
        hidden = {t for t in self._window.targets if t.timeline == own and t.hidden and not t.limit}
        return bool(hidden - abandoned) and hidden.isdisjoint(self._targets)

    def _quota_failure(self, own: int, *, hidden: bool) -> SpecError:
        window = self._window
        targets = (t for t in self._targets if (t.timeline, t.hidden) == (own, hidden))
        message = f"the quota cannot be met in `{window.window.name}`, where no task is "
        if not hidden:
            hint = "Give that window `hidden = 100%`."
            return window.failure(window.plan.hidden_span, f"{message}Fully Specified", targets, hint)
        hint = "Make the policy differ from the documents for its tasks, or give that window `hidden = 0%`."
        return window.failure(window.plan.hidden_span, f"{message}Hidden-Dependent", targets, hint)
