"""The scientist's agent: it looks up a task's rows, and does what the belief in its memory calls for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ....eventlog.records import Action
from ....eventlog.serve.records import ServeBriefing, ServeObservation
from ...core.agent import Agent, Turn
from ...core.tool_calls import as_logged
from ..conduct import actions_for, next_action
from ..pitch_text import write_pitch
from ..request_data import RequestData
from ..tools import FINISH
from .belief import BelievedPolicy, Finding, PitchPlan, findings_in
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
            self._plan = _decide(turn, findings)
        return next_action(self._plan, turn.history)


def _decide(turn: Turn[ServeBriefing, ServeObservation], findings: Sequence[Finding]) -> list[Action]:
    actions = [step.action for step in turn.history]
    results = [*(step.observation for step in turn.history), turn.observation][1:]
    policy = BelievedPolicy(turn.request.handbook, findings)
    try:
        return actions_for(seen_case(turn.request, zip(actions, results, strict=True)).outcome(policy))
    except UNSEEN:  # the task depends on a row that is out of reach
        return [Action(FINISH)]


def _pitch(briefing: ServeBriefing, mechanism: str, findings: Sequence[Finding]) -> Action:
    """Taking turns by the time keeps it from repeating a choice while that choice's score is on its way."""
    plans = [each for each in findings if isinstance(each, PitchPlan) and each.mechanism == mechanism]
    choices = plans[0].choices if plans else [(name,) for name in briefing.sheet]
    chosen = [name for name in choices[briefing.time % len(choices)] if name in briefing.sheet]
    on_sheet = _long_words(" ".join([*briefing.sheet, *briefing.sheet.values()]))
    return write_pitch(briefing, chosen, lambda filler: on_sheet.isdisjoint(_long_words(filler)))


def _long_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}
