"""One window as it is drawn: which aims can be met, and what its serving tasks have taught."""

from __future__ import annotations

from collections.abc import Iterable

from ...language.diagnostics import Span, SpecError, mistake
from ..episode import Phase
from ..labeling import Side
from .constraints import Number
from .rejection import Found, Objection, RejectionSampler, SamplingContext
from .targets import CoverageTarget, possible_aims

# How many drafts an aim is given: one that has never been met, and one that has.
_UNTRIED, _PROVEN = 24, 200


class WindowDraw:
    """Finds a window's tasks. A test task asks only what the serving tasks have taught."""

    def __init__(self, workshop: SamplingContext, index: int) -> None:
        blueprint = workshop.blueprint
        self.search = RejectionSampler(workshop, index)
        self.window, self.plan = blueprint.hidden.windows[index], blueprint.windows[index]
        self.evidence = blueprint.bounds.evidence
        kinds = (blueprint.tasks[name].kind for name in self.plan.weights)
        self.aims = [aim for kind in kinds for aim in possible_aims(kind, self.search.bench)]
        self.dead: set[CoverageTarget] = set()
        """The aims that have been given up."""
        self.taught: list[str] = []
        """The hidden components that the serving tasks give enough evidence of."""
        self.nearest: dict[Side, Number] = {}
        """How near the serving tasks come to each side of a limit."""
        self._lax = {
            (a.kind, a.hidden, a.component, a.holds): a for a in self.aims if not (a.limit or a.changed)
        }
        self._proven: set[tuple[CoverageTarget, Phase]] = set()
        self._tied: set[CoverageTarget] = set()
        self._may_tie: set[CoverageTarget] = set()

    def find(
        self, aim: CoverageTarget, phase: Phase, objection: Objection | None = None, patience: int = 0
    ) -> Found | None:
        """A task that meets an aim. An aim that fails without a further objection is given up."""

        def unfit(found: Found) -> str:
            untaught = self._untaught(found, aim) if phase == "test" and self.evidence else ""
            return untaught or (objection(found) if objection else "")

        if not patience and self._hopeless(aim, phase):
            self.dead.add(aim)
            return None
        tries = patience or (_PROVEN if (aim, phase) in self._proven else _UNTRIED)
        found = self.search.find(aim, phase, tries, unfit)
        if not found and (aim.hidden or aim.changed) and aim in self._tied - self._may_tie:
            # Where the only values that tell two policies apart are the nearest ones, a tie must do.
            self._may_tie.add(aim)
            found = self.search.find(aim, phase, tries, unfit)
        if found:
            self._proven.add((aim, phase))
            self.dead.discard(aim)
        elif not objection:
            self.dead.add(aim)
        return found

    def failure(self, span: Span, message: str, aims: Iterable[CoverageTarget], hint: str) -> SpecError:
        """An error that says what turned down most drafts toward some aims."""
        rejection = self.search.rejection(aims)
        return mistake("unsatisfiable", span, f"{message}: {rejection}" if rejection else message, hint)

    def _hopeless(self, aim: CoverageTarget, phase: Phase) -> bool:
        """Whether an aim cannot be met even without its limit and its need to be changed."""
        laxest = self._lax.get((aim.kind, aim.hidden, aim.component, aim.holds), aim)
        if laxest is not aim and laxest not in self.dead and (laxest, phase) not in self._proven:
            self.find(laxest, phase)
        return laxest is not aim and laxest in self.dead

    def _untaught(self, found: Found, aim: CoverageTarget) -> str:
        tag = found.judged.tag
        if tag.hidden and any(component not in self.taught for component in tag.components):
            return "the serving tasks gave too little evidence of its component"
        for side, distance in found.distances:
            limit, nearest = side[0], self.nearest.get(side)
            if limit.rule.name not in self.taught or (nearest is not None and distance > nearest):
                continue
            if distance == nearest and limit.rule.name == aim.component:
                self._tied.add(aim)
                if aim in self._may_tie:
                    continue
            return "the task lay as near a limit as any serving task"
        return ""
