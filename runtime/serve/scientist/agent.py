"""The scientist's agent: it looks up a task's rows, and does what the belief in its memory calls for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ....eventlog.records import Action
from ....eventlog.serve.records import ServeBriefing, ServeObservation
from ...core.agent import Agent, Turn
from ...replies.calls import as_logged
from ..baselines import next_action, write_pitch
from ..environment.tools import FINISH, actions_for
from ..request_data import RequestData
from .belief import Finding, PitchPlan, believed_policy, findings_in
from .seen_rows import UNSEEN, seen_case

_MAX_LOOKUPS = 35
"""This leaves some of a task's calls for acting."""


class ServeScientist(Agent):
    request_as_data = True

    def __init__(self) -> None:
        self._plan: list[Action] = []

    def act(self, turn: Turn[ServeBriefing, ServeObservation]) -> Action:
        request: RequestData = turn.request
        findings = findings_in(turn.memory)
        if request.kind.pitch:
            return _pitch(turn.briefing, request.kind.pitch.mechanism, findings)
        lookups = request.lookups[:_MAX_LOOKUPS]
        if len(turn.history) < len(lookups):
            return as_logged(Action(*lookups[len(turn.history)]))
        if not self._plan:
            self._plan = _decide(turn)
        return next_action(self._plan, turn.history)


def _decide(turn: Turn[ServeBriefing, ServeObservation]) -> list[Action]:
    actions = [step.action for step in turn.history]
    results = [*(step.observation for step in turn.history), turn.observation][1:]
    policy = believed_policy(turn.request.handbook, turn.memory)
    try:
        return actions_for(seen_case(turn.request, zip(actions, results, strict=True)).outcome(policy))
    except UNSEEN:  # the task depends on a row that is out of reach
        return [Action(FINISH)]


def _pitch(briefing: ServeBriefing, mechanism: str, findings: Sequence[Finding]) -> Action:
    plans = [each for each in findings if isinstance(each, PitchPlan) and each.mechanism == mechanism]
    likings = dict(plans[0].likings if plans else ())
    untried = [name for name in briefing.sheet if name not in likings]
    chosen = [] if untried else [name for name, says in briefing.sheet.items() if likings[name].holds(says)]
    if not chosen and briefing.sheet:
        # Taking turns by the time keeps it from repeating a choice while that choice's score is on its way.
        candidates = untried or list(briefing.sheet)
        chosen = [candidates[briefing.time % len(candidates)]]
    on_sheet = _long_words(" ".join([*briefing.sheet, *briefing.sheet.values()]))
    return write_pitch(briefing, chosen, lambda filler: on_sheet.isdisjoint(_long_words(filler)))


def _long_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}
