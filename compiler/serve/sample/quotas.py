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
from .rejection import Found, Objection
from .targets import CoverageTarget
from .window import WindowDraw

_LAST_RESORT = 400
"""How many drafts are tried before a scenario is refused."""
_ANCHORS = 3
"""Among how many tasks the nearest to a limit is picked."""


def apportion(count: int, weights: Mapping[str, Decimal]) -> dict[str, int]:
    """Whole numbers that add up to `count`, by largest remainder."""
    exact = {name: count * weight / sum(weights.values()) for name, weight in weights.items()}
    whole = {name: int(share) for name, share in exact.items()}
    for name in sorted(exact, key=lambda name: whole[name] - exact[name])[: count - sum(whole.values())]:
        whole[name] += 1
    return whole


class Answers:
    """How many of a phase's tasks each constant answer gets right, over the stream so far."""

    def __init__(self, bound: Decimal) -> None:
        self._bound = min(bound, Decimal("0.5"))  # A wider bound forgives; it does not ask for less care.
        self.right: Counter[str] = Counter()
        self.planned = 0
        self.by_kind: Counter[tuple[str, str]] = Counter()
        """How many tasks of each kind had each answer. The kind must not give the answer away."""

    def objection(self, found: Found) -> str:
        answers = constant_answers(found.judged.outcome)
        full = any(self.right[answer] + 1 > self._bound * self.planned for answer in answers)
        return "one constant answer would have scored too well" if full else ""


class PhaseDraw:
    """The serving or the test tasks of a window.

    Slots are first shared out by class and kind. The tasks that the certificate needs take theirs, and each
    that is left goes to the component, or the answer, that has had the fewest.
    """

    def __init__(self, window: WindowDraw, phase: Phase, answers: Answers) -> None:
        self._window, self._answers = window, answers
        self._phase: Phase = phase
        self._workshop = window.search.workshop
        self._size = window.window.serve if phase == "serve" else window.window.test
        self._found: list[Found] = []
        self._uses: Counter[CoverageTarget] = Counter()
        self._parts: Counter[str] = Counter()
        self._slots: dict[bool, dict[str, int]] = {}
        untaught = phase == "test" and window.evidence
        self._aims = [
            a for a in window.aims if not (untaught and a.hidden and a.component not in window.taught)
        ]
        self._usual = [aim for aim in self._aims if not aim.limit]

    def draw(self) -> list[Found]:
        if not self._size:
            return []
        self._answers.planned += self._size
        self._share_out()
        changed = dict.fromkeys(aim.component for aim in self._usual if aim.changed)
        hidden = dict.fromkeys(aim.component for aim in self._usual if aim.hidden)
        for component in sorted(hidden | changed, key=lambda name: (name not in changed, name not in hidden)):
            if component in hidden and self._phase == "serve" and self._teach(component):
                self._window.taught.append(component)
            if component in changed and not any(component in f.judged.changed_by for f in self._found):
                self._place([aim for aim in self._usual if aim.changed and aim.component == component])
        self._ensure_change()
        # The class with fewer answers to choose from goes first, so that the other can make up for it.
        for is_hidden in sorted((True, False), key=self._choice_of_answers):
            self._fill(is_hidden)
        self._workshop.stream.shuffle(self._found)
        return self._found

    def _choice_of_answers(self, hidden: bool) -> int:
        return len({aim.answer for aim in self._usual if aim.hidden == hidden})

    def _share_out(self) -> None:
        plan = self._window.plan
        able = {
            hidden: [kind for kind in plan.weights if self._can(kind, hidden)] for hidden in (True, False)
        }
        for kind in (kind for kind in plan.weights if kind not in able[True] + able[False]):
            self._insist_on_kind(kind, able)
        quota = plan.hidden
        if quota is None:
            differs = any(a.hidden and a not in self._window.dead for a in self._window.aims if not a.limit)
            quota = Decimal(1 if not able[False] else "0.5" if differs else 0)
        count = int((self._size * quota).to_integral_value(ROUND_HALF_UP))
        for hidden, wanted in ((True, count), (False, self._size - count)):
            kinds = able[hidden] or [k for k in plan.weights if wanted and self._can(k, hidden, _LAST_RESORT)]
            if wanted and not kinds:
                raise self._quota_failure(hidden)
            self._slots[hidden] = apportion(wanted, {kind: plan.weights[kind] for kind in kinds})

    def _can(self, kind: str, hidden: bool, patience: int = 0) -> bool:
        aims = [aim for aim in self._usual if (aim.kind, aim.hidden) == (kind, hidden)]
        aims = aims if patience else [aim for aim in aims if aim not in self._window.dead]
        return any(self._window.find(aim, self._phase, patience=patience // len(aims)) for aim in aims)

    def _insist_on_kind(self, kind: str, able: dict[bool, list[str]]) -> None:
        """A kind of task that cannot be drawn at all is a mistake, unless only its evidence is lacking."""
        for hidden in (False, True):
            if self._can(kind, hidden, _LAST_RESORT):
                able[hidden].append(kind)
                return
        aims = [aim for aim in self._usual if aim.kind == kind]
        rejection = self._window.search.rejection([aim for aim in aims if not aim.component] or aims)
        untaught = any(a.kind == kind and a.hidden and a not in self._aims for a in self._window.aims)
        if rejection and not untaught:
            message = f"no task `{kind}` can be drawn in `{self._window.window.name}`: {rejection}"
            hint = "Say more in its text, or keep such draws out with a `require` line or a rule."
            raise mistake("unsatisfiable", rejection.span, message, hint)

    def _quota_failure(self, hidden: bool) -> SpecError:
        window, name = self._window, self._window.window.name
        aims = [aim for aim in self._usual if aim.hidden == hidden]
        if hidden and not aims and any(aim.hidden and aim not in window.dead for aim in window.aims):
            message = f"with `serve = {window.window.serve}`, `{name}` can teach nothing that could be tested"
            hint = (
                "A hidden rule needs a serving task, and a limit one on each side. Raise `serve`, leave room "
                "for both classes, or write `certificate { evidence = 0 }`."
            )
            return mistake("unlearnable", window.plan.span, message, hint)
        if not hidden:
            message = f"the quota cannot be met in `{name}`, where no task is Fully Specified"
            return window.failure(window.plan.hidden_span, message, aims, "Give that window `hidden = 100%`.")
        message = f"the quota cannot be met in `{name}`, where no task is Hidden-Dependent"
        hint = "Make the policy differ from the documents for its tasks, or give that window `hidden = 0%`."
        return window.failure(window.plan.hidden_span, message, aims, hint)

    def _teach(self, component: str) -> bool:
        """Serving tasks hard by each of a component's limits, and others that it alone decides."""
        window = self._window
        aims = [aim for aim in self._aims if aim.component == component and window.evidence]
        for side in dict.fromkeys((aim.limit, aim.holds) for aim in aims if aim.limit):
            if anchors := list(self._anchors([aim for aim in aims if (aim.limit, aim.holds) == side])):
                distance, found, aim = min(anchors, key=lambda anchor: (anchor[0], not anchor[2].changed))
                if not any(self._slots[aim.hidden].values()):
                    return False
                window.nearest[side] = distance
                self._seat(found, aim)

        def crowded(found: Found) -> str:
            others = [name for name in found.judged.tag.components if name != component]
            return "another component had a part" if others and any(aim.rule for aim in aims) else ""

        own = [aim for aim in aims if aim.hidden and not aim.limit]
        have = sum(f.judged.tag.hidden and f.judged.tag.components == (component,) for f in self._found)
        return all(self._place(own, crowded) for _ in range(window.evidence - have))

    def _anchors(self, aims: Sequence[CoverageTarget]) -> Iterator[tuple[Number, Found, CoverageTarget]]:
        """Some tasks on one side of a limit. Only drawing tells of which class the nearest ones are."""
        for sort in dict.fromkeys((aim.hidden, aim.changed) for aim in aims):
            for aim in self._preferred([aim for aim in aims if (aim.hidden, aim.changed) == sort]):
                finds = list(takewhile(bool, (self._window.find(aim, "serve") for _ in range(_ANCHORS))))
                for found in filter(None, finds):
                    yield min(d for side, d in found.distances if side == (aim.limit, aim.holds)), found, aim
                if finds:
                    break

    def _ensure_change(self) -> None:
        window = self._window
        aims = [aim for aim in self._usual if aim.changed]
        if window.plan.change is None or any(found.judged.tag.changed for found in self._found):
            return
        if not self._place(aims, patience=_LAST_RESORT // max(len(aims), 1)):
            kind = "serving" if self._phase == "serve" else "test"
            message = f"this change alters the outcome of no {kind} task in `{window.window.name}`"
            hint = "Change something that its tasks hang on, and leave room for them in its size and quota."
            raise window.failure(window.plan.change, message, aims, hint)

    def _place(
        self, aims: Sequence[CoverageTarget], objection: Objection | None = None, patience: int = 0
    ) -> Found | None:
        """One task that the certificate needs."""
        for aim in self._preferred(aims):
            if any(self._slots[aim.hidden].values()) and (patience or aim not in self._window.dead):
                found = self._window.find(aim, self._phase, objection, patience)
                if found:
                    return self._seat(found, aim)
        return None

    def _preferred(self, aims: Sequence[CoverageTarget]) -> list[CoverageTarget]:
        """A plain request teaches best, since its score can be put down to one call."""
        tasks = self._workshop.blueprint.tasks

        def preference(aim: CoverageTarget) -> tuple[bool, ...]:
            single = self._phase == "serve" and tasks[aim.kind].single
            return not single, not self._slots[aim.hidden].get(aim.kind), not aim.changed

        return sorted(self._workshop.stream.sample(aims, len(aims)), key=preference)

    def _seat(self, found: Found, aim: CoverageTarget) -> Found:
        """A needed task takes another kind's slot if its own has none left."""
        slots = self._slots[aim.hidden]
        slots[aim.kind if slots.get(aim.kind) else max(slots, key=slots.__getitem__)] -= 1
        return self._take(found, aim)

    def _fill(self, hidden: bool) -> None:
        """The kinds with the fewest aims go first, so that the others can make up for them."""
        slots = self._slots[hidden]
        aims = {kind: [a for a in self._usual if (a.kind, a.hidden) == (kind, hidden)] for kind in slots}
        answers = {kind: {aim.answer for aim in self._usual if aim.kind == kind} for kind in slots}
        weights = {(kind, COMPLY): max(1, 0.7 * (len(answers[kind]) - 1)) for kind in slots}
        for kind in sorted(slots, key=lambda kind: len(aims[kind])):
            for _ in range(slots[kind]):
                if not self._next(aims[kind], weights) and not self._next(
                    list(chain(*aims.values())), weights
                ):
                    raise self._quota_failure(hidden)

    def _next(self, aims: Sequence[CoverageTarget], weights: Mapping[tuple[str, str], float]) -> Found | None:
        window, stream = self._window, self._workshop.stream

        def turn(aim: CoverageTarget) -> tuple[float, ...]:
            likely = self._answers.by_kind[aim.kind, aim.answer] / weights.get((aim.kind, aim.answer), 1)
            return self._parts[aim.component] * aim.hidden, likely, self._uses[aim], stream.random()

        spare: tuple[Found, CoverageTarget] | None = None
        for aim in sorted((aim for aim in aims if aim not in window.dead), key=turn):
            for _ in range(3):
                found = window.find(aim, self._phase)
                if found is None:
                    break
                if not self._answers.objection(found):
                    return self._take(found, aim)
                spare = spare or (found, aim)
        return spare and self._take(*spare)

    def _take(self, found: Found, aim: CoverageTarget) -> Found:
        answers = constant_answers(found.judged.outcome)
        self._workshop.claim(found, self._phase)
        self._found.append(found)
        self._uses[aim] += 1
        self._parts[aim.component] += aim.hidden
        answer = answers[0] if answers and found.judged.outcome.answer is None else aim.answer
        self._answers.by_kind[aim.kind, answer] += 1
        self._answers.right.update(answers)
        return found
