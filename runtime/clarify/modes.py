"""The six modes, and whether an episode can be played under a run's settings."""

from __future__ import annotations

from dataclasses import dataclass

from ...compiler.clarify.episode import ClarifyEpisode
from ...compiler.errors import InputError, suggest
from .settings import ClarifySettings

LOCAL = "local"
DEFAULT_MODE = "full"
MIN_ASKS = 5

_ALL = ("search", "ask", "answer")
MODES = {
    "answer_only": ("answer",),
    "search_only": ("search", "answer"),
    "ask_only": ("ask", "answer"),
    "full": _ALL,
    "full_with_context": _ALL,
    "forced_ask": _ALL,
}
_MOST_ROUNDS = 1_000


@dataclass(frozen=True)
class ModeRules:
    mode: str
    actions: tuple[str, ...]
    rounds: int
    min_asks: int

    def allowed(self, round: int, asks: int) -> tuple[str, ...]:
        """The actions of a round. Asks that are still owed keep the rounds that they need."""
        if round == self.rounds:
            return ("answer",)
        owed = self.min_asks - asks
        if owed <= 0:
            return self.actions
        return ("ask",) if owed >= self.rounds - round else ("search", "ask")


def mode_of(settings: ClarifySettings) -> str:
    mode = settings.mode or DEFAULT_MODE
    if mode not in MODES:
        raise InputError(f"There is no mode `{mode}`. {suggest(mode, MODES)}")
    return mode


def rules_of(episode: ClarifyEpisode, settings: ClarifySettings) -> ModeRules:
    """Raises `InputError` if the settings contradict each other."""
    mode = mode_of(settings)
    rounds = 1 if mode == "answer_only" else settings.rounds or episode.visible.rounds
    if mode != "forced_ask":
        if settings.min_asks:
            raise InputError(f"--min-asks needs --mode forced_ask, and the mode is {mode}.")
        return ModeRules(mode, MODES[mode], rounds, 0)
    min_asks = MIN_ASKS if settings.min_asks is None else settings.min_asks
    if rounds <= min_asks:
        raise InputError(
            f"forced_ask needs {min_asks + 1} rounds, for {min_asks} asks and the answer, and has {rounds}. "
            "Raise --rounds, or lower --min-asks."
        )
    return ModeRules(mode, MODES[mode], rounds, min_asks)


def check_services(episode: ClarifyEpisode, rules: ModeRules, settings: ClarifySettings) -> None:
    """A generated question brings its own pages, responder and grading. An imported one needs them given."""
    if rules.rounds > _MOST_ROUNDS:
        raise InputError(f"--rounds can be at most {_MOST_ROUNDS:,}.")
    if episode.visible.library:
        return
    if settings.agent == "scientist":
        raise InputError("`scientist` plays only generated questions, since it reads their fields.")
    needs = []
    if "search" in rules.actions and settings.search in (None, LOCAL) and not settings.corpus:
        needs.append("a search engine: --search serper, --search URL (SearXNG) or --corpus FILE.jsonl")
    if "ask" in rules.actions and not settings.responder:
        needs.append("a responder: --responder PROFILE.yaml")
    if not settings.judge:
        needs.append("a grader: --judge PROFILE.yaml")
    if needs:
        listed = "".join(f"\n  {need}" for need in needs)
        raise InputError(f"In mode {rules.mode}, imported questions need{listed}")
