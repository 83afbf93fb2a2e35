"""The ceiling and the floor of clarify. `scientist.py` has the agent between them."""

from __future__ import annotations

from ...compiler.clarify.library import Question
from ...eventlog.clarify.records import ClarifyBriefing, ClarifyObservation
from ...eventlog.records import Action
from ..core.agent import Agent, Baseline, Turn
from .environment import ClarifyEnvironment
from .tools import MAX_CHARACTERS

NO_IDEA = "I don't know"


def search(query: str) -> Action:
    return Action("search", {"query": query[:MAX_CHARACTERS]})


def ask(question: Question, briefing: ClarifyBriefing) -> Action:
    return Action("ask", question._asdict() if briefing.exact_asks else {"question": str(question)})


def ask_anything(turn: Turn) -> Action:
    """A question that is valid, for an agent that must ask and has nothing to learn."""
    briefing: ClarifyBriefing = turn.briefing
    if not briefing.fields:
        return Action("ask", {"question": "Is it well known?"})
    field = turn.rng.choice(briefing.fields)
    return ask(Question(field.name, "==", turn.rng.choice(field.choices or ("0",))), briefing)


def answer(text: str, confidence: float) -> Action:
    return Action("answer", {"answer": text, "confidence": confidence})


class Oracle(Baseline):
    """Knows the answer. It asks only where it must."""

    def __init__(self, environment: ClarifyEnvironment) -> None:
        self._answer = environment.hidden.answer

    def act(self, turn: Turn) -> Action:
        return answer(self._answer, 100) if "answer" in turn.observation.allowed else ask_anything(turn)


class Random(Agent):
    """Takes any allowed action. It searches for the question, and answers with a title that it saw."""

    def act(self, turn: Turn) -> Action:
        seen: list[ClarifyObservation] = [*(step.observation for step in turn.history), turn.observation]
        match turn.rng.choice(seen[-1].allowed):
            case "search":
                return search(turn.briefing.question)
            case "ask":
                return ask_anything(turn)
        titles = [hit.title for observation in seen for hit in observation.hits or () if hit.title.strip()]
        return answer(turn.rng.choice(titles or [NO_IDEA]), turn.rng.randint(0, 100))


class Unhurried(Agent):
    """The stub of a model in a dry run. It searches and asks in turn until the last round."""

    def act(self, turn: Turn) -> Action:
        now: ClarifyObservation = turn.observation
        if now.allowed == ("answer",):
            return answer(NO_IDEA, 0)
        if "search" in now.allowed and (now.round % 2 or "ask" not in now.allowed):
            return search(turn.briefing.question)
        return ask_anything(turn)
