"""The base of the built-in methods that learn, and the simple ones."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from pydantic import PositiveInt

from ...compiler.errors import InputError
from ...eventlog.messages import Message
from ...eventlog.serve.records import ServeBriefing
from ...prompts import Prompts
from ..config.settings import Settings
from ..core.method import Method, Record
from ..replies.reasoning import said
from ..retrieval.bm25 import Bm25Index

RETRIEVED = 8
HISTORY_CHARACTERS = 24_000
NOTES_CHARACTERS = 4_000


class BuiltIn(Method):
    """These only read their state in `context`, so it is not copied, and `update` may change it in place."""

    needs_model = False

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts

    @classmethod
    def check(cls, name: str, settings: Settings) -> None:
        """Raise `InputError` if the run lacks a model that it needs."""
        if cls.needs_model and settings.model is None:
            raise InputError(f"The method `{name}` needs a model to write with. Give --model PROFILE.yaml.")


class Rag(BuiltIn):
    """The past tasks whose text is most like this one's by BM25, oldest first."""

    block = 12

    def __init__(self, prompts: Prompts, *, retrieved: PositiveInt = RETRIEVED) -> None:
        super().__init__(prompts)
        self._retrieved = retrieved

    def start(self) -> tuple[Bm25Index, list[str]]:
        return Bm25Index(), []

    def update(
        self, state: tuple[Bm25Index, list[str]], records: Sequence[Record]
    ) -> tuple[Bm25Index, list[str]]:
        index, texts = state
        for record in records:
            index.add(searchable(record.task))
            texts.append(record.text)
        return state

    def context(self, state: tuple[Bm25Index, list[str]], task: ServeBriefing) -> list[str]:
        index, texts = state
        return [texts[number] for number in sorted(index.top(searchable(task), self._retrieved))]


def searchable(task: ServeBriefing) -> str:
    return " ".join((task.text, *task.sheet.values()))


class History(BuiltIn):
    """The latest tasks that fit a budget of characters, and always the very latest."""

    def __init__(self, prompts: Prompts, *, characters: PositiveInt = HISTORY_CHARACTERS) -> None:
        super().__init__(prompts)
        self._characters = characters

    def start(self) -> deque[str]:
        return deque()

    def update(self, state: deque[str], records: Sequence[Record]) -> deque[str]:
        state.extend(record.text for record in records)
        while len(state) > 1 and sum(map(len, state)) > self._characters:
            state.popleft()
        return state

    def context(self, state: deque[str], task: ServeBriefing) -> deque[str]:
        return state


class Notes(BuiltIn):
    """The model rewrites its own notes after each block. If it writes none, the old ones stay."""

    block = 4
    needs_model = True

    def __init__(self, prompts: Prompts, *, characters: PositiveInt = NOTES_CHARACTERS) -> None:
        super().__init__(prompts)
        self._characters = characters

    def start(self) -> str:
        return ""

    async def update(self, state: str, records: Sequence[Record]) -> str:
        render = self._prompts.render
        system = render("serve/notes_system.j2", role=records[0].task.role, characters=self._characters)
        texts = (*self._shown(state), *(record.text for record in records), render("serve/notes_ask.j2"))
        reply = await self.chat([Message("system", system), *(Message("user", text) for text in texts)])
        written = said(reply.message) if reply.finish in ("stop", "length") else ""
        return written[: self._characters] or state

    def context(self, state: str, task: ServeBriefing) -> list[str]:
        return self._shown(state)

    def _shown(self, notes: str) -> list[str]:
        return [self._prompts.render("serve/notes.j2", notes=notes)] if notes else []
