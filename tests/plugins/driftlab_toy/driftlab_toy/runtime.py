"""`toy.runtime`: the option `tries`, the environment, the prompt and the explanations."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import PositiveInt

from driftlab.eventlog.messages import Tool
from driftlab.eventlog.records import Action
from driftlab.runtime.config.settings import Settings
from driftlab.runtime.core.environment import Environment, TaskResult, TimeStep, View
from driftlab.runtime.core.explainer import Decision, Explainer, Recovery, WindowSpan
from driftlab.runtime.core.ladder import Examinee, Ladder, Rung
from driftlab.runtime.core.prompt_builder import Conversation
from driftlab.runtime.core.protocol import ForkPoint, ProtocolRuntime
from driftlab.runtime.replies.arguments import fault_of

from .agents import Bisect
from .episode import ToyEpisode
from .records import Hint, ToyBriefing, ToyJudgement, ToyObservation

Guesses = tuple[int | None, ...]

_TOOLS = (
    Tool("guess", {"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]}),
)


class ToySettings(Settings):
    tries: PositiveInt = 3


class Round(Environment[Guesses]):
    def __init__(self, episode: ToyEpisode, task: str, tries: int) -> None:
        self.briefing = ToyBriefing(highest=episode.highest, tries=tries)
        self._task, self._window, self._tries = task, episode.rounds()[task], tries

    def start(self) -> TimeStep[Guesses]:
        return self._ask((), None)

    def step(self, state: Guesses, action: Action, answer: Any = None) -> TimeStep[Guesses] | ToyJudgement:
        guess = None if fault_of(action, _TOOLS) else int(action.arguments["code"])
        guesses, code = (*state, guess), self._window.code
        if guess == code or len(guesses) == self._tries:
            faults = {"invalid": guesses.count(None)}
            return ToyJudgement(window=self._window.name, code=code, guesses=guesses, faults=faults)
        if guess is None:
            return self._ask(guesses, "invalid")
        return self._ask(guesses, "higher" if code > guess else "lower")

    def _ask(self, guesses: Guesses, hint: Hint | None) -> TimeStep[Guesses]:
        return TimeStep(guesses, f"{self._task}/{len(guesses) + 1}", ToyObservation(hint=hint), _TOOLS)


class ToyExplainer(Explainer):
    unit = "rounds"

    def __init__(self, episode: ToyEpisode, results: Mapping[str, TaskResult]) -> None:
        self._episode, self._results = episode, results

    def decisions(self, task: str) -> Iterator[Decision]:
        judgement = self._results[task].judgement
        hints = ", ".join(step.observation.hint for step in self._results[task].steps[1:])
        yield Decision(
            task=task,
            place=task,
            rule=f"The code is {judgement.code}.",
            evidence=hints or "none",
            did=f"It guessed {', '.join(map(str, judgement.guesses))}.",
            score=float(judgement.opened),
            mistakes={} if judgement.opened else {"other": 1},
        )

    def eras(self) -> list[WindowSpan]:
        spans, last = [], 0
        for window in self._episode.windows:
            spans.append(
                WindowSpan(window.name, last + 1, last + window.rounds, f"The code is {window.code}.")
            )
            last += window.rounds
        return spans

    def recoveries(self) -> list[Recovery]:
        return []  # nothing is remembered from round to round, so there is nothing to recover from


class ToyLadder(Ladder[ToyEpisode]):
    def rungs(self, split: Examinee[ToyEpisode]) -> Iterator[Rung]:
        opened = split.play(split.to_play, agent="bisect").scores("opened")
        yield Rung("bisect", "learner", "opened", 0.2, opened, "follows the hints")
        guessed = {
            episode.id: fmean(window.code == episode.highest for window in episode.rounds().values())
            for episode in split.episodes
        }
        yield Rung("highest", "shortcut", "opened", 0.2, guessed, "guesses the highest code")


class ToyRuntime(ProtocolRuntime[ToyEpisode, ToySettings]):
    settings_type = ToySettings
    prompt_folder = Path(__file__).with_name("prompts")

    def tasks(self, episode: ToyEpisode, settings: ToySettings) -> list[str]:
        return list(episode.rounds())

    def environment(self, episode: ToyEpisode, task: str, settings: ToySettings) -> Round:
        return Round(episode, task, settings.tries)

    def build_messages(self, view: View, conversation: Conversation) -> None:
        first, *later = [*(step.observation for step in view.history), view.observation]
        conversation.system(conversation.render("system", briefing=view.briefing))
        conversation.user(conversation.render("hint", observation=first))
        for step, observation in zip(view.history, later, strict=True):
            conversation.exchange(step, conversation.render("hint", observation=observation))

    def position(self, episode: ToyEpisode, place: str) -> int:
        return list(episode.rounds()).index(place.partition("/")[0])

    def fork_points(self, episode: ToyEpisode, settings: ToySettings) -> dict[str, ForkPoint]:
        points: dict[str, ForkPoint] = {}
        for position, window in enumerate(episode.rounds().values()):
            points.setdefault(window.name, ForkPoint(position, change_at=window.name))
        return points

    def explainer(
        self, episode: ToyEpisode, results: Mapping[str, TaskResult], settings: ToySettings
    ) -> ToyExplainer:
        return ToyExplainer(episode, results)

    def ladder(self) -> ToyLadder:
        return ToyLadder()

    def stub_agent(self, environment: Round) -> Bisect:
        return Bisect()
