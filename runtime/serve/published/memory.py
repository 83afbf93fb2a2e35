"""What a method learns from on a published scenario, and the published `rag`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ....eventlog.records import Action
from ....eventlog.serve.records import ServeBriefing
from ....prompts import Prompts
from ...core.method import Record
from ...core.view import TaskResult
from ...replies.reasoning import reasoning_of, said
from ...retrieval.bm25 import Bm25Index
from ..methods import Rag

RECORD_CHARACTERS = 100_000

_TIMESTAMP = re.compile(r"\ACurrent timestamp: .*?\n\n", re.DOTALL)


class _RecordedTurn(NamedTuple):
    reasoning: str
    reply: str
    action: Action
    result: str


def full_record(result: TaskResult, score: float, prompts: Prompts) -> str:
    """Every turn in full: with its reasoning, and also where it read a document or was invalid."""
    consequences = [prompts.render("serve/result.j2", observation=s.observation) for s in result.steps[1:]]
    turns = [
        _RecordedTurn(
            reasoning_of(reply) if reply else "", said(reply) if reply else "", step.action, consequence
        )
        for step, reply, consequence in zip(result.steps, result.replies, [*consequences, ""], strict=True)
    ]
    return prompts.render("serve/published_record.j2", task=result.briefing, turns=turns, score=score)


def _tokens(instruction: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _TIMESTAMP.sub("", instruction).lower())


class PublishedRag(Rag):
    """The best match comes first, ties go to the earlier task, and a repeated word counts each time."""

    def start(self) -> tuple[Bm25Index, list[str]]:
        return Bm25Index(tokenize=_tokens), []

    def update(
        self, state: tuple[Bm25Index, list[str]], records: Sequence[Record]
    ) -> tuple[Bm25Index, list[str]]:
        index, cases = state
        for record in records:
            index.add(record.task.text)
            cases.append(
                self._prompts.render("serve/published_case.j2", record=record, limit=RECORD_CHARACTERS)
            )
        return state

    def context(self, state: tuple[Bm25Index, list[str]], task: ServeBriefing) -> list[str]:
        index, cases = state
        scores = index.scores(_tokens(task.text)).tolist()
        ranked = sorted(range(len(cases)), key=lambda number: -scores[number])
        best = [cases[number] for number in ranked[: self._retrieved] if scores[number] > 0]
        return [self._prompts.render("serve/published_cases.j2"), *best] if best else []
