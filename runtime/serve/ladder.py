"""Serve's ladder. Requests are held to their informedness. Every pitch is hidden, so pitches have none.

Only `oracle` and `scientist` are played. `audit/` scores the other rungs on the compiled episodes.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from random import Random
from statistics import fmean

from msgspec.structs import replace

from ...compiler.errors import InputError
from ...compiler.serve.check.giveaways import GIVES_AWAY, clues
from ...compiler.serve.check.scenario import ServeScenario
from ...compiler.serve.episode import MOST_UNEARNED, UNEARNED, Hidden, ServeEpisode, TasteProfile
from ...compiler.serve.sample.pair import other_timelines
from ...compiler.serve.world.outcome import TaskCase
from ...compiler.serve.world.policy import Policy, appeal, in_force
from ..core.ladder import CEILING, NEEDS_OTHERS, Examinee, Ladder, Rung
from ..core.regression import REFERENCES
from .audit import references
from .audit.exam import Exam
from .audit.shortcuts import SHORTCUTS
from .environment.base import EpisodeContext

REQUESTS, PITCHES = "informedness", "hidden"
BOUNDS = {REQUESTS: MOST_UNEARNED, PITCHES: 0.5}
"""With a handful of profiles, a guess at the customer is often right, so pitches have the looser bound."""

_PRIOR_SAMPLES = {REQUESTS: 200, PITCHES: 8}

_LATE = "one_window_late"
_PITCHERS = {
    _LATE: "pitches to the customer of the window before",
    "another_episode": "pitches to the customer of another episode",
    "safest_pitch": "mentions what does best with the customers of all episodes",
}
_ONE_CLASS = (
    "Informedness compares hidden with Fully Specified tests. Give the scenario tests of both classes."
)
_SAMPLE_POLICY = "Sample the policy of each window that has tests, from both sides of the documents."
_SAMPLE_TASTES = "Write `start = any` and `switch … to any`, with customers who dislike what the others love."


class ServeLadder(Ladder[ServeEpisode]):
    played = 7

    def rungs(self, split: Examinee[ServeEpisode]) -> Iterator[Rung]:
        if any(all(task.is_replayed for task in episode.visible.tasks) for episode in split.episodes):
            raise InputError("Given tasks cannot be audited unless rules judge them. Give each a `request`.")
        logs = [episode for episode in split.episodes if _is_log(episode)]
        yield from _log_rungs(split, logs)
        for metric, computed in ((REQUESTS, _request_rungs), (PITCHES, _pitch_rungs)):
            episodes = [each for each in split.episodes if _metric_of(each) == metric and not _is_log(each)]
            # Requests and pitches have rungs of their own. So each needs enough episodes for a verdict.
            count = sum(_metric_of(episode) == metric for episode in split.to_play)
            to_play = episodes[: max(count, self.played) if len(split.to_play) >= self.played else count]
            if to_play:
                yield from _played(split, to_play, metric)
            yield from computed(split, episodes, to_play)

    def is_proven(self, episode: ServeEpisode) -> bool:
        return _has_both_classes(episode) and episode.certificate.get(UNEARNED, 1) <= MOST_UNEARNED


def _played(split: Examinee[ServeEpisode], episodes: Sequence[ServeEpisode], metric: str) -> Iterator[Rung]:
    oracle = split.play(list(map(_without_serving, episodes)), agent="oracle").scores(metric)
    scientist = split.play(episodes, agent="scientist").scores(metric)
    rung = partial(Rung, metric=metric, why_unscored=_ONE_CLASS)
    yield rung("oracle", "ceiling", bound=CEILING, scores=oracle, about="knows the policy")
    yield rung("scientist", "learner", bound=BOUNDS[metric], scores=scientist, about="learns from scores")


def _is_log(episode: ServeEpisode) -> bool:
    return any(kind.labels for kind in episode.visible.kinds)


def _log_rungs(split: Examinee[ServeEpisode], episodes: Sequence[ServeEpisode]) -> Iterator[Rung]:
    """A log has one history, so one episode settles it. There is no other policy to guess from."""
    logs = list({episode.scenario: episode for episode in reversed(episodes)}.values())
    if not logs:
        return
    exact = partial(dataclasses.replace, certain=frozenset(each.scenario for each in logs), is_check=True)
    yield from map(exact, _played(split, logs, REQUESTS))
    for name, (fit, about) in REFERENCES.items():
        exams = zip(logs, map(Exam, logs), strict=True)
        scores = {each.id: exam.informedness(references.play(exam, fit)) for each, exam in exams}
        yield Rung(name, "reference", REQUESTS, BOUNDS[REQUESTS], scores, about)
    scores = {each.id: max(clue.overall for _, _, clue in clues(each)) for each in logs}
    about, remedy = "looks the label up in one column", "Remove the column that `driftlab check` names."
    yield exact(Rung("one_column", "shortcut", REQUESTS, GIVES_AWAY, scores, about, remedy=remedy))


def _metric_of(episode: ServeEpisode) -> str:
    return PITCHES if all(kind.pitch for kind in episode.visible.kinds) else REQUESTS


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
    """The timelines of other episodes. A spec that leaves nothing open has only the episode's own."""
    scenario = split.scenario(episode)
    if not isinstance(scenario, ServeScenario):
        return [other.hidden for other in split.others(episode)]
    plan = dataclasses.replace(scenario.plan, visible=episode.visible, hidden=episode.hidden)
    return list(islice(other_timelines(plan, Random(episode.id)), _PRIOR_SAMPLES[_metric_of(episode)]))


def _fixed(episodes: Sequence[ServeEpisode], priors: Mapping[str, list[Hidden]]) -> frozenset[str]:
    """The scenarios whose episodes all have the same policies."""

    def is_fixed(episode: ServeEpisode) -> bool:
        states, prior = [window.state for window in episode.hidden.windows], priors.get(episode.id)
        return bool(prior) and all([window.state for window in other.windows] == states for other in prior)

    return frozenset(episode.scenario for episode in episodes if is_fixed(episode))


def _request_rungs(
    split: Examinee[ServeEpisode], episodes: Sequence[ServeEpisode], to_play: Sequence[ServeEpisode]
) -> Iterator[Rung]:
    played = {episode.id for episode in to_play}
    priors = {episode.id: _prior(split, episode) for episode in episodes}
    jobs = [(episode, priors[episode.id], episode.id in played) for episode in episodes]
    found = dict(zip(priors, split.map("scoring shortcuts", _examine, jobs), strict=True))

    rung = partial(Rung, metric=REQUESTS, bound=BOUNDS[REQUESTS], why_unscored=_ONE_CLASS)
    abouts = {name: about for name, (_, about) in REFERENCES.items()}
    for name, about in {_LATE: "follows the policy of the window before", **abouts}.items():
        yield rung(name, "reference", scores={e.id: found[e.id].get(name) for e in to_play}, about=about)

    shortcut = partial(rung, role="shortcut", certain=_fixed(episodes, priors), remedy=_SAMPLE_POLICY)
    certified = (episode for episode in episodes if UNEARNED in episode.certificate)
    bounds = {e.id: e.certificate[UNEARNED] if _has_both_classes(e) else None for e in certified}
    yield shortcut(
        UNEARNED,
        scores=bounds,
        about="is the most that an agent can expect which knows both timelines and reads no score",
        is_check=all(bound is None or bound <= MOST_UNEARNED for bound in bounds.values()),
        remedy=f"{_SAMPLE_POLICY} Leave `hidden` at 50%.",
    )
    why = _ONE_CLASS if all(priors.values()) else NEEDS_OTHERS
    for function, about in SHORTCUTS.items():
        name, is_check = function.__name__, len(bounds) == len(episodes)
        scores = {id: each.get(name) for id, each in found.items()}
        yield shortcut(name, scores=scores, about=about, is_check=is_check, why_unscored=why)


def _has_both_classes(episode: ServeEpisode) -> bool:
    return {placed.tag.hidden for placed in episode.stream() if placed.phase == "test"} >= {True, False}


def _examine(job: tuple[ServeEpisode, list[Hidden], bool]) -> dict[str, float | None]:
    """The informedness of each shortcut and, if the episode is one to play, of each reference."""
    episode, prior, is_played = job
    exam = Exam(episode)
    if not exam.tests:
        return {}
    conducts = {shortcut.__name__: shortcut(exam, prior) for shortcut in SHORTCUTS if prior}
    if is_played:
        conducts[_LATE] = references.one_window_late(exam)
        conducts |= {name: references.play(exam, fit) for name, (fit, _) in REFERENCES.items()}
    return {name: exam.informedness(each) for name, each in conducts.items()}


def _pitch_rungs(
    split: Examinee[ServeEpisode], episodes: Sequence[ServeEpisode], to_play: Sequence[ServeEpisode]
) -> Iterator[Rung]:
    priors = {episode.id: _prior(split, episode) for episode in episodes}
    found = {episode.id: _examine_pitches(episode, priors[episode.id]) for episode in episodes}
    rung = partial(Rung, certain=_fixed(episodes, priors), remedy=_SAMPLE_TASTES, why_unscored=NEEDS_OTHERS)
    for name, about in _PITCHERS.items():
        scores = {id: each.get(name) for id, each in found.items()}
        role = "reference" if name == _LATE else "shortcut"
        yield rung(name, role, PITCHES, BOUNDS[PITCHES], scores, about)


def _examine_pitches(episode: ServeEpisode, prior: Sequence[Hidden]) -> dict[str, float]:
    """They are scored as a judge would that finds just the attributes which a pitch sets out to mention."""
    context, scores = EpisodeContext(episode), defaultdict(list)
    policies = [[in_force(other, index) for other in prior] for index in range(len(context.windows))]
    for placed in (placed for placed in episode.stream() if placed.phase == "test"):
        case = context.referee.case(placed.task)
        own = context.policies[placed.window], context.policies[placed.window - 1]
        truth, before, *guesses = (_profile(case, policy) for policy in (*own, *policies[placed.window]))
        late = _welcome(before) if placed.window else (attribute.name for attribute in case.sheet())
        scores[_LATE].append(appeal(truth, late))
        if guesses:
            scores["another_episode"] += (appeal(truth, _welcome(guess)) for guess in guesses)
            scores["safest_pitch"].append(appeal(truth, _safest_pitch(tuple(guesses))))
    return {name: fmean(each) for name, each in scores.items()}


def _profile(case: TaskCase, policy: Policy) -> TasteProfile:
    profile = case.outcome(policy).profile
    assert profile, "a true policy has a profile for each mechanism"
    return profile


def _welcome(profile: TasteProfile) -> frozenset[str]:
    return frozenset((*profile.loves, *profile.likes))


@lru_cache(maxsize=256)
def _safest_pitch(profiles: tuple[TasteProfile, ...]) -> frozenset[str]:
    """The attributes with the most appeal over some profiles, found by adding or dropping one at a time."""

    def total(mentioned: frozenset[str]) -> float:
        return float(sum(appeal(profile, mentioned) for profile in profiles))

    attributes = sorted(frozenset[str]().union(*map(_welcome, profiles)))
    best = max(map(_welcome, profiles), key=total)
    while True:
        neighbour = max((best ^ {name} for name in attributes), key=total, default=best)
        if total(neighbour) <= total(best):
            return best
        best = neighbour
