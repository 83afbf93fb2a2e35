"""Serve's ladder. Requests are held to their informedness. Every pitch is hidden, so pitches have none.

`audit/shortcuts.py` has the shortcuts for requests, and scores them without playing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import TypeVar

from msgspec.structs import replace

from ...compiler.errors import InputError
from ...compiler.serve.check.scenario import ServeScenario
from ...compiler.serve.episode import Hidden, ServeEpisode, TasteProfile
from ...compiler.serve.world.outcome import Conduct, Ruling, TaskCase
from ...compiler.serve.world.policy import Policy, appeal, in_force
from ..core.ladder import CEILING, AgentMetrics, Examinee, Ladder, Rung, RungRole, best_on_others
from .audit.shortcuts import SHORTCUTS, Shortcut, ShortcutExam, Strategy, WindowView, prior_of
from .environment.base import EpisodeContext

K = TypeVar("K")

REQUESTS, PITCHES = "informedness", "hidden"
BOUNDS = {REQUESTS: 0.2, PITCHES: 0.5}
"""With a handful of profiles, a guess at the customer is often right, so pitches have the looser bound."""

_PRIOR_SAMPLES = 8
"""Each is one more policy to judge every task under, which is most of what shortcuts cost."""

_ABOUT = {
    "contrarian": "does whatever the documents do not say",
    "pile_up": "learns from the requests alone, by where they gather",
    "busier_side": "puts each limit where it would hide the most requests",
    "another_episode": "follows the policy of another episode",
    "prior_majority": "does what most episodes would call for",
    "prior_odds": "defies the documents where episodes most often do",
    "informed_contrarian": "defies the documents wherever any episode does",
    "rule_frequency": "believes in the rules that requests trigger most often",
}


class ServeLadder(Ladder[ServeEpisode]):
    played = 7

    def rungs(self, split: Examinee[ServeEpisode]) -> Iterator[Rung]:
        if any(task.id for episode in split.episodes for task in episode.visible.tasks):
            raise InputError("Given tasks cannot be audited: the agents without a model cannot read them.")
        only_pitches = {e.id for e in split.episodes if all(kind.pitch for kind in e.visible.kinds)}
        to_play = self._to_play(split, only_pitches)
        tests = [_without_serving(episode) for episode in to_play]
        unaided = split.play(tests, agent="scientist", method="blind")
        agents: list[tuple[str, RungRole, AgentMetrics, str]] = [
            ("oracle", "ceiling", split.play(tests, agent="oracle"), "knows the policy"),
            ("scientist", "learner", split.play(to_play, agent="scientist"), "learns from scores"),
            ("no_feedback", "shortcut", unaided, "is the scientist, shown no score"),
        ]
        priors = {episode.id: _prior(split, episode) for episode in split.episodes}
        fixed = frozenset(e.scenario for e in split.episodes if _is_fixed(e, priors[e.id]))

        for metric, shortcuts in ((REQUESTS, _request_shortcuts), (PITCHES, _pitch_shortcuts)):
            for name, role, played, about in agents:
                scores = played.scores(metric)
                scores = {id: scores[id] for id in scores if (id in only_pitches) == (metric == PITCHES)}
                yield Rung(
                    name, role, metric, CEILING if role == "ceiling" else BOUNDS[metric], scores, about
                )
            for name, scores, about in shortcuts(split, priors):
                certain = fixed if name == "another_episode" else frozenset[str]()
                yield Rung(name, "shortcut", metric, BOUNDS[metric], scores, about, certain)

    def _to_play(self, split: Examinee[ServeEpisode], only_pitches: set[str]) -> list[ServeEpisode]:
        """Requests and pitches have rungs of their own. So each needs enough episodes for a verdict."""
        chosen = {episode.id for episode in split.to_play}
        if len(chosen) >= self.played:
            for are_pitches in (False, True):
                alike = [each.id for each in split.episodes if (each.id in only_pitches) == are_pitches]
                chosen.update(alike[: self.played])
        return [episode for episode in split.episodes if episode.id in chosen]


_Scored = tuple[str, Mapping[str, float], str]
"""A shortcut's name, its scores by episode, and what it does."""


def _without_serving(episode: ServeEpisode) -> ServeEpisode:
    """Only test tasks are scored, so an agent that remembers nothing need play no others."""
    tests = [placed for placed in episode.stream() if placed.phase == "test"]
    if not tests:
        return episode
    windows = tuple(replace(window, serve=0) for window in episode.hidden.windows)
    return replace(
        episode,
        visible=replace(episode.visible, tasks=tuple(placed.task for placed in tests)),
        hidden=replace(episode.hidden, windows=windows, tags=tuple(placed.tag for placed in tests)),
    )


def _prior(split: Examinee[ServeEpisode], episode: ServeEpisode) -> list[Hidden]:
    scenario = split.scenario(episode)
    if isinstance(scenario, ServeScenario):
        return prior_of(scenario.plan, episode, count=_PRIOR_SAMPLES)
    return [other.hidden for other in split.others(episode)]


def _is_fixed(episode: ServeEpisode, prior: Sequence[Hidden]) -> bool:
    states = [window.state for window in episode.hidden.windows]
    return bool(prior) and all([window.state for window in other.windows] == states for other in prior)


def _request_shortcuts(
    split: Examinee[ServeEpisode], priors: Mapping[str, list[Hidden]]
) -> Iterator[_Scored]:
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    constants = {}
    exams = [(episode, priors[episode.id]) for episode in split.episodes]
    results = split.map("scoring shortcuts", _examine, exams)
    for episode, (by_name, by_ruling) in zip(split.episodes, results, strict=True):
        for name, informedness in by_name.items():
            scores[name][episode.id] = informedness
        if by_ruling:
            constants[episode.id] = by_ruling
    for name, found in scores.items():
        yield name, found, _ABOUT.get(name, "reads no score")
    yield "best_constant", best_on_others(split, constants), "always complies, or always gives one verdict"


def _examine(
    episode_and_prior: tuple[ServeEpisode, list[Hidden]],
) -> tuple[dict[str, float], dict[Ruling | None, float]]:
    """The informedness of each shortcut, and of each constant ruling. An episode may have none."""
    episode, prior = episode_and_prior
    exam = ShortcutExam(episode, prior)
    rulings = {Ruling(rule.verdict, rule.reason) for rule in episode.hidden.rules if rule.verdict}
    constants = {ruling: _always(ruling) for ruling in (None, *sorted(rulings))}
    return _informedness(exam, SHORTCUTS), _informedness(exam, constants)


def _informedness(exam: ShortcutExam, shortcuts: Mapping[K, Shortcut]) -> dict[K, float]:
    scores = {key: exam.score(shortcut).informedness for key, shortcut in shortcuts.items()}
    return {key: score for key, score in scores.items() if score is not None}


def _always(ruling: Ruling | None) -> Shortcut:
    """Gives one ruling on every request, or without one does as it is asked."""

    def shortcut(view: WindowView) -> Strategy:
        anything_goes = Policy((), view.documents.terms)
        return lambda case: [Conduct((ruling,)) if ruling else view.conduct(case, anything_goes)]

    return shortcut


def _pitch_shortcuts(split: Examinee[ServeEpisode], priors: Mapping[str, list[Hidden]]) -> Iterator[_Scored]:
    """They are scored as a judge would that finds just the attributes which a pitch sets out to mention."""
    borrowed, constant = {}, {}
    for episode in split.episodes:
        context, prior = EpisodeContext(episode), priors[episode.id]
        policies = [[in_force(other, index) for other in prior] for index in range(len(context.windows))]
        borrowed_scores, constant_scores = [], []
        for placed in episode.stream():
            if not (prior and placed.phase == "test" and context.referee.kinds[placed.task.kind].pitch):
                continue
            case = context.referee.case(placed.task)
            truth = _profile(case, context.policies[placed.window])
            guesses = [_profile(case, policy) for policy in policies[placed.window]]
            borrowed_scores.append(fmean(appeal(truth, (*guess.loves, *guess.likes)) for guess in guesses))
            constant_scores.append(appeal(truth, _safest_pitch(tuple(guesses))))
        if borrowed_scores:
            borrowed[episode.id], constant[episode.id] = fmean(borrowed_scores), fmean(constant_scores)
    yield "another_episode", borrowed, "pitches to the customer of another episode"
    yield "safest_pitch", constant, "mentions what does best with the customers of all episodes"


def _profile(case: TaskCase, policy: Policy) -> TasteProfile:
    profile = case.outcome(policy).profile
    assert profile, "a true policy has a profile for each mechanism"
    return profile


@lru_cache(maxsize=256)
def _safest_pitch(profiles: tuple[TasteProfile, ...]) -> frozenset[str]:
    """The attributes with the most appeal over some profiles, found by adding or dropping one at a time."""

    def total(mentioned: frozenset[str]) -> float:
        return float(sum(appeal(profile, mentioned) for profile in profiles))

    welcome = [frozenset((*profile.loves, *profile.likes)) for profile in profiles]
    attributes = sorted(frozenset[str]().union(*welcome))
    best = max(welcome, key=total)
    while True:
        neighbour = max((best ^ {name} for name in attributes), key=total, default=best)
        if total(neighbour) <= total(best):
            return best
        best = neighbour
