"""The built-in learning methods, but for `rules` and the scientist's."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from pydantic import PositiveInt

from ....compiler.errors import InputError
from ....compiler.serve.episode import Document, TaskKind
from ....compiler.serve.world.policy import Policy, describe
from ....eventlog.messages import Message, Reply, Request, Tool
from ....eventlog.serve.records import ServeBriefing
from ....prompts import Prompts
from ...config.settings import EXTRA_ROLE, FormerRules, Settings
from ...core.method import Method, Record, running_caller
from ...models import passthrough
from ...replies.reasoning import said
from ...replies.verdicts import Unreadable
from ...retrieval.bm25 import Bm25Index

RETRIEVED = 8
HISTORY_CHARACTERS = 24_000
NOTES_CHARACTERS = 4_000
DOCUMENT_CHARACTERS = 40_000


class BuiltIn(Method):
    """These only read their state in `context`, so it is not copied, and `update` may change it in place."""

    learns = True

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts

    @classmethod
    def check(cls, name: str, settings: Settings) -> None:
        """Raise `InputError` if the run lacks a model that it needs."""


class Blind(BuiltIn):
    """It remembers nothing."""

    learns = False

    def update(self, state: Any, records: Sequence[Record]) -> Any:
        return state

    def context(self, state: Any, task: ServeBriefing) -> list[str]:
        return []


class Bulletin(Blind):
    """It is told the policy in force, in place of a state: the ceiling for any method."""

    def context(self, state: tuple[Policy, Sequence[TaskKind]], task: ServeBriefing) -> list[str]:
        policy, kinds = state
        return [policy.bulletin or self._prompts.render("serve/bulletin.j2", policy=describe(policy, kinds))]


IndexedTasks = tuple[Bm25Index, list[str]]


class Rag(BuiltIn):
    """The past tasks whose text is most like this one's by BM25, oldest first."""

    block = 12

    def __init__(self, prompts: Prompts, *, retrieved: PositiveInt = RETRIEVED) -> None:
        super().__init__(prompts)
        self._retrieved = retrieved

    def start(self) -> IndexedTasks:
        return Bm25Index(), []

    def update(self, state: IndexedTasks, records: Sequence[Record]) -> IndexedTasks:
        index, texts = state
        for key, text in map(self._entry, records):
            index.add(key)
            texts.append(text)
        return state

    def _entry(self, record: Record) -> tuple[str, str]:
        """What a task is found by, and what is then shown."""
        return searchable(record.task), record.text

    def context(self, state: IndexedTasks, task: ServeBriefing) -> list[str]:
        index, texts = state
        return [texts[number] for number in sorted(index.top(searchable(task), self._retrieved))]


def searchable(task: ServeBriefing) -> str:
    return " ".join((task.text, *task.sheet.values()))


class History(BuiltIn):
    """The latest tasks that fit a budget of characters, and always the very latest.

    When it is full, the oldest quarter goes at once. Each drop voids the provider's cache of all the rest.
    """

    def __init__(self, prompts: Prompts, *, characters: PositiveInt = HISTORY_CHARACTERS) -> None:
        super().__init__(prompts)
        self._characters = characters

    def start(self) -> deque[str]:
        return deque()

    def update(self, state: deque[str], records: Sequence[Record]) -> deque[str]:
        state.extend(record.text for record in records)
        if sum(map(len, state)) > self._characters:
            while len(state) > 1 and sum(map(len, state)) > self._characters * 3 / 4:
                state.popleft()
        return state

    def context(self, state: deque[str], task: ServeBriefing) -> deque[str]:
        return state


class Workplace(NamedTuple):
    """What the agent can see in every task of a stream. The tools are as it gets them, with reason codes."""

    tools: Sequence[Tool]
    documents: Sequence[Document]
    former: FormerRules


class WritingMethod(BuiltIn):
    """A method for which the run's model writes, knowing as much of the workplace as the agent does."""

    block = 4

    def __init__(self, prompts: Prompts, workplace: Workplace) -> None:
        super().__init__(prompts)
        self._workplace = prompts.render(
            "serve/workplace.j2",
            tools=workplace.tools,
            documents=workplace.documents,
            characters=DOCUMENT_CHARACTERS,
        )

    @classmethod
    def check(cls, name: str, settings: Settings) -> None:
        if settings.model is None:
            raise InputError(f"The method `{name}` needs a model to write with. Give --model PROFILE.yaml.")

    async def write(self, what: str, role: str, characters: int, texts: Sequence[str]) -> Reply:
        """An overflow pauses the run, which would otherwise go on without the memory that it claims."""
        render = self._prompts.render
        system = render(
            f"serve/{what}_system.j2", role=role, characters=characters, workplace=self._workplace
        )
        asked = (Message("user", text) for text in (*texts, render(f"serve/{what}_ask.j2")))
        request = Request((Message("system", system), *asked))
        return await running_caller("chat").chat("method", request, must_fit=True)


class Notes(WritingMethod):
    """The model rewrites its own notes after each block. If it writes none, the old ones stay."""

    def __init__(
        self, prompts: Prompts, workplace: Workplace, *, characters: PositiveInt = NOTES_CHARACTERS
    ) -> None:
        super().__init__(prompts, workplace)
        self._characters = characters

    def start(self) -> str:
        return ""

    async def update(self, state: str, records: Sequence[Record]) -> str:
        texts = (*self.context(state, records[0].task), *(record.text for record in records))
        reply = await self.write("notes", records[0].task.role, self._characters, texts)
        written = said(reply.message) if reply.finish in ("stop", "length") else ""
        return written[: self._characters] or state

    def context(self, state: str, task: ServeBriefing) -> list[str]:
        return [self._prompts.render("serve/notes.j2", notes=state)] if state else []


_EMBEDDED_CHARACTERS = 8_000
_DEFAULT_EMBEDDER = "embedder"


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _EmbeddingsReply(Struct):
    data: list[_Embedding]


@dataclass
class EmbeddedTasks:
    texts: list[str] = field(default_factory=list)
    blocks: list[np.ndarray] = field(default_factory=list)
    """A matrix for each update, with a unit vector for each text."""


class Embeddings(BuiltIn):
    """The past tasks whose text is most like this one's by cosine similarity, oldest first.

    Args:
        embedder: The name of the extra model that embeds.
        retrieved: How many tasks are recalled.
    """

    block = Rag.block

    def __init__(
        self, prompts: Prompts, *, embedder: str = _DEFAULT_EMBEDDER, retrieved: PositiveInt = RETRIEVED
    ) -> None:
        super().__init__(prompts)
        self._role = EXTRA_ROLE + embedder
        self._retrieved = retrieved

    @classmethod
    def check(cls, name: str, settings: Settings) -> None:
        embedder = str(settings.method_args.get("embedder", _DEFAULT_EMBEDDER))
        if embedder not in settings.extra_models:
            raise InputError(
                f"The method `{name}` needs a model that embeds. Give --extra-model {embedder}.yaml, or "
                "name another extra model with --method-arg embedder=NAME."
            )
        if not passthrough.serves(settings.extra_models[embedder], passthrough.EMBEDDINGS):
            raise InputError(f"The extra model `{embedder}` must have one of OpenAI's APIs to embed.")

    def start(self) -> EmbeddedTasks:
        return EmbeddedTasks()

    async def update(self, state: EmbeddedTasks, records: Sequence[Record]) -> EmbeddedTasks:
        state.blocks.append(await self._embed([record.task for record in records]))
        state.texts += (record.text for record in records)
        return state

    async def context(self, state: EmbeddedTasks, task: ServeBriefing) -> list[str]:
        if len(state.texts) <= self._retrieved:
            return state.texts
        (query,) = await self._embed([task])
        # Rounding keeps ties the same on every machine. They go to the later task.
        similarity = np.concatenate([block @ query for block in state.blocks]).round(9)
        nearest = np.argsort(similarity, kind="stable")[-self._retrieved :]
        return [state.texts[number] for number in sorted(nearest)]

    async def _embed(self, tasks: Sequence[ServeBriefing]) -> np.ndarray:
        body = {"input": [searchable(task)[:_EMBEDDED_CHARACTERS] for task in tasks]}
        request = passthrough.as_request(passthrough.EMBEDDINGS, body)
        read = partial(_unit_vectors, body=body)
        # A reply without vectors is logged like any other, so only `ask` lets a resume get past it.
        return await running_caller("embed").ask(self._role, request, read, again=None)


def _unit_vectors(reply: Reply, body: dict[str, list[str]]) -> np.ndarray:
    response = passthrough.response_to(passthrough.EMBEDDINGS, body, reply.message)
    try:
        data = msgspec.json.decode(response.text, type=_EmbeddingsReply).data
        vectors = np.array([each.embedding for each in sorted(data, key=lambda each: each.index)])
    except ValueError:
        vectors = np.empty(0)
    if len(vectors) != len(body["input"]):
        raise Unreadable(f"it must hold a vector for each text, and is {response.text[:200]}")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
