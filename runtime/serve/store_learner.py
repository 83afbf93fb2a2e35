"""Running a `StoreMethod`, whose memory is a folder and cannot be copied.

After each update the folder is saved in the log, and the store is closed. The next step that needs it loads
the latest snapshot. So resume and fork pass over the updates that were made, and find the very store that the
run had. One that stayed open could differ from its snapshot, if only in how it breaks ties, and then an
interrupted task or update would ask for other calls than those that were paid for.

The same keeps a task from changing the memory. If its `context` has changed the folder, the store is closed,
and the next step opens it from the snapshot again. After a test it always is, so that not even what the store
fails to save outlasts one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from ..core.saved_folders import FolderContents, temporary_folder
from ..core.view import TaskResult
from .learner import Learner
from .memory import Stream

_CLOSE_SECONDS = 30


class StoreLearner(Learner):
    _contexts_are_concurrent = False

    def __init__(self, stream: Stream, method_type: Callable[..., Any]) -> None:
        super().__init__(stream, method_type, is_plugin=True)
        self._folders = stream.folders
        self._one_at_a_time = anyio.Lock()
        self._cleanup = ExitStack()
        self._folder = Path()
        self._opened_for: str | None = None
        """The task for which the store was opened. None while it is closed."""
        self._saved: str | None = None
        """The snapshot of the last update, if that was made here and not passed over."""
        self._parts: list[str] = []
        """What the folder held once the store was opened."""

    async def start(self, task: str) -> bool:
        """It only learns the block: which snapshot to open depends on the first step that is left to do."""
        return bool(await self._attempt(task, "start", self._build))

    async def recall(self, task: str) -> Sequence[str] | None:
        async with self._one_at_a_time:
            if not await self._open(task):
                return None
            texts = await super().recall(task)
            is_test = self._episode.tasks[task].phase == "test"
            if texts is None or is_test:
                await self.close()
                return texts
            contents = await self._attempt(task, "save", self._contents)
            if contents is None or contents.parts != self._parts:
                await self.close()
            return None if contents is None else texts

    async def learn(self, results: Mapping[str, TaskResult], after: str) -> bool:
        async def save() -> bool:
            contents = await self._contents()
            self._saved = self._folders.save(self._label, after, f"{after}/save/{self._label}", contents)
            return True

        async with self._one_at_a_time:
            if self._saved is None and self._folders.index.has_any_since(self._label, after):
                await self.close()
                return True
            # Saving is a step of its own, since a store may catch a failed call and go on without it.
            is_updated = await self._open(after) and await super().learn(results, after)
            is_saved = is_updated and await self._attempt(after, "save", save)
            await self.close()
            return bool(is_saved)

    async def close(self) -> None:
        task, self._opened_for = self._opened_for, None
        with self._cleanup, anyio.move_on_after(_CLOSE_SECONDS):
            if task is not None:
                await self._attempt(task, "close", partial(self._call, self._method.close, self._state))

    async def _open(self, task: str) -> bool:
        """Open the store as the tasks before this one left it, unless it is open."""

        async def load(snapshot: str | None) -> bool:
            self._folder = Path(self._cleanup.enter_context(temporary_folder()))
            await self._folders.restore(snapshot, self._folder)
            await self._build()
            self._method.folder = self._folder
            self._state = await self._call(self._method.load if snapshot else self._method.start)
            self._opened_for = task
            self._parts = (await self._contents()).parts
            return True

        if self._opened_for is not None:
            return True
        snapshot = self._saved or self._folders.index.before(self._label, task)
        # A snapshot is always loaded at the same place, so a call that this takes is paid for once.
        step = f"load/{snapshot[:8]}" if snapshot else "start"
        if await self._attempt(self._stream.tasks[0], step, partial(load, snapshot)):
            return True
        await self.close()
        return False

    async def _contents(self) -> FolderContents:
        await self._call(self._method.save, self._state)
        return await self._folders.read(self._folder)

    def _for_reading(self) -> tuple[Any, Any]:
        return self._method, self._state
