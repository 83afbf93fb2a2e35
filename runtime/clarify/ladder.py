"""Clarify's ladder. Its shortcuts ask nothing: they pick among the pages that fit the question's clues."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from statistics import fmean

from ...compiler.clarify.episode import ClarifyEpisode, Library
from ...compiler.clarify.library import lookalikes
from ...compiler.errors import InputError
from ..core.ladder import CEILING, Examinee, Ladder, Rung

METRIC = "accuracy"
BOUND = 0.5
"""What a guess earns between two pages, the least that makes a question ambiguous."""

_REMEDY = "Raise `lookalikes`, or add rows to the table, so that more pages fit each question."

_Merit = Callable[[Library, int, list[int]], float]
"""How much a shortcut favours a page among its lookalikes."""


class ClarifyLadder(Ladder[ClarifyEpisode]):
    episodes = played = 60

    def rungs(self, split: Examinee[ClarifyEpisode]) -> Iterator[Rung]:
        def shortcut(name: str, scores: Mapping[str, float | None], about: str) -> Rung:
            return Rung(name, "shortcut", METRIC, BOUND, scores, about, remedy=_REMEDY)

        def played(agent: str, **options: str) -> dict[str, float | None]:
            return split.play(split.to_play, agent=agent, **options).scores(METRIC)

        def picking(merit: _Merit) -> dict[str, float]:
            return {episode.id: _pick(episode, merit) for episode in split.episodes}

        if not all(episode.visible.library for episode in split.episodes):
            raise InputError("Imported questions cannot be audited: only a model can respond to their asks.")
        yield Rung("oracle", "ceiling", METRIC, CEILING, played("oracle"), "knows the answer")
        yield Rung("scientist", "learner", METRIC, BOUND, played("scientist"), "searches and asks")
        yield shortcut(
            "no_feedback", played("scientist", mode="search_only"), "is the scientist, and cannot ask"
        )
        yield shortcut("first_page", picking(lambda _, page, __: -page), "takes the first page that fits")
        yield shortcut("most_typical", picking(_likeness), "takes the page that is most like the others")
        odd_one_out = picking(lambda library, page, pages: -_likeness(library, page, pages))
        yield shortcut("contrarian", odd_one_out, "takes the page that is least like the others")
        repeated = {
            episode.id: _pick(episode, _answers_of(split.others(episode))) for episode in split.episodes
        }
        yield shortcut("another_episode", repeated, "takes the page that most often answered other questions")


def _pick(episode: ClarifyEpisode, merit: _Merit) -> float:
    """The probability of the right answer, where ties are broken at random."""
    library = episode.visible.library
    assert library is not None
    pages = lookalikes(library, episode.visible.clues)
    merits = {page: merit(library, page, pages) for page in pages}
    best = max(merits.values())
    return fmean(library.titles[page] == episode.hidden.answer for page in pages if merits[page] == best)


def _likeness(library: Library, page: int, pages: list[int]) -> float:
    return sum(column.rows[page] == column.rows[other] for column in library.columns for other in pages)


def _answers_of(others: list[ClarifyEpisode]) -> _Merit:
    answers = [other.hidden.answer for other in others]
    return lambda library, page, _: answers.count(library.titles[page])
