"""The method `embeddings`: retrieval by the similarity of texts' embeddings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np
from msgspec import Struct
from pydantic import PositiveInt

from ...compiler.errors import InputError
from ...eventlog.messages import Reply
from ...eventlog.serve.records import ServeBriefing
from ...prompts import Prompts
from ..config.settings import EXTRA_ROLE, Settings
from ..core.method import Record, running_caller
from ..models import passthrough
from ..replies.verdicts import Unreadable
from .methods import RETRIEVED, BuiltIn, Rag, searchable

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
