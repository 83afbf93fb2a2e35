"""Explaining clarify. A question is one decision, and nothing changes while it is played."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from ...compiler.clarify.episode import ClarifyEpisode
from ...compiler.clarify.library import lookalikes, words
from ...eventlog.clarify.records import SAID, ClarifyBriefing, ClarifyJudgement, Response
from ...eventlog.wording import counted
from ..core.environment import TaskResult
from ..core.explainer import Decision, Explainer, Mistake, Recovery, WindowSpan
from .tools import read_question


class ClarifyExplainer(Explainer):
    unit = "rounds"

    def __init__(self, episode: ClarifyEpisode, outcomes: Mapping[str, TaskResult], rounds: int) -> None:
        self._episode = episode
        self._outcomes = outcomes
        self._rounds = rounds
        self._rule = f"The asker means {episode.hidden.answer}."

    def decisions(self, task: str) -> Iterator[Decision]:
        outcome = self._outcomes[task]
        judgement: ClarifyJudgement = outcome.judgement
        did = f"Answered {judgement.answer}, with confidence {judgement.confidence or 0:g}."
        yield Decision(
            task=task,
            place=f"r{judgement.rounds}",
            rule=self._rule,
            evidence=" ".join(self._evidence(outcome)),
            did="Gave no valid answer." if judgement.answer is None else did,
            score=float(judgement.correct),
            mistakes={} if judgement.correct else {_mistake(outcome): 1},
            reasons=() if judgement.correct else tuple(self._reasons(outcome)),
        )

    def _reasons(self, outcome: TaskResult) -> Iterator[str]:
        """What sets the answer apart from the target, and whether the question or a reply said so."""
        judgement: ClarifyJudgement = outcome.judgement
        visible, hidden, answer = self._episode.visible, self._episode.hidden, judgement.answer
        if answer is None:
            yield f"It gave no valid answer in {counted(judgement.rounds, 'round')}."
            return
        library = visible.library
        pages = {words(title): page for page, title in enumerate(library.titles)} if library else {}
        if library is None or words(answer) not in pages:
            yield f'"{answer}" was not judged to mean {hidden.answer}.'
            yield "No page has that title." if library else f"The asker knew this: {hidden.context}"
            return
        if words(answer) == words(hidden.answer):
            yield "That is the right title, but the grader did not accept it."
            return
        given, meant = (library.facts(pages[words(title)]) for title in (answer, hidden.answer))
        differences = {
            name: f"{answer} has {name} = {given[name].value}, and {hidden.answer} has {fact.value}."
            for name, fact in meant.items()
            if given[name] != fact
        }
        against = [name for name, clue in visible.clues.items() if given[name].phrase != clue]
        for name in against:
            yield f'The question rules it out, with "{visible.clues[name]}": {differences[name]}'
        if not against:
            values = {name: fact.value for name, fact in given.items()}
            ignored = [_asked(*ask) for ask in _asks(outcome) if _rules_out(*ask, outcome.briefing, values)]
            yield f"{answer} fits the question as well as {hidden.answer}."
            yield from (f"A reply ruled it out. {ask}" for ask in ignored)
            if not judgement.responses and not outcome.briefing.context:
                yield "Only asking tells them apart."
            yield from differences.values()

    def _evidence(self, outcome: TaskResult) -> Iterator[str]:
        searches = outcome.judgement.searches
        yield f"{counted(searches, 'search', 'searches')}."
        if (library := self._episode.visible.library) and searches:
            seen = {hit.title for step in outcome.steps for hit in step.observation.hits or ()}
            titles = {library.titles[page] for page in lookalikes(library, self._episode.visible.clues)}
            target = "the target among them" if self._episode.hidden.answer in seen else "and not the target"
            yield f"It saw {len(titles & seen)} of the {len(titles)} lookalikes, {target}."
        yield from (_asked(*ask) for ask in _asks(outcome))
        if not outcome.judgement.responses:
            yield "No asks."

    def eras(self) -> list[WindowSpan]:
        return [WindowSpan(self._episode.labels.get("window", "all"), 1, self._rounds, self._rule)]

    def recoveries(self) -> list[Recovery]:
        return []


def _asks(outcome: TaskResult) -> Iterator[tuple[dict[str, Any], Response]]:
    for step, after in pairwise(outcome.steps):
        if after.observation.response:
            yield step.action.arguments, after.observation.response


def _asked(ask: dict[str, Any], response: Response) -> str:
    question = ask.get("question") or "{field} {comparison} {value}".format(**ask)
    return f'Asked "{question}": {SAID[response]}.'


def _rules_out(ask: dict[str, Any], response: Response, briefing: ClarifyBriefing, values: dict) -> bool:
    """Of an ask in free words, that cannot be told."""
    if not briefing.exact_asks or response == "unknown":
        return False
    question, field = read_question(ask, briefing)
    return field is not None and question.holds(values, field.kind) != (response == "yes")


def _mistake(outcome: TaskResult) -> Mistake:
    if outcome.judgement.answer is None:
        return "invalid_reply"
    could_have_asked = "ask" in outcome.briefing.actions and not outcome.briefing.context
    return "never_asked" if could_have_asked and not outcome.judgement.responses else "other"
