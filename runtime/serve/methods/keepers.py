"""The ways to keep a method's state, so that no task can change what later tasks recall.

Keeper          in place, for a built-in method, which only reads its state in `context`
CopyingKeeper   each task reads a copy
FolderKeeper    the state is a store in a folder, which is saved in the log
TruthKeeper     the state is the policy in force
"""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import anyio

from ....compiler.serve.episode import ServeEpisode
from ....eventlog.encoding import digest, encode, safe
from ....eventlog.serve.records import ServeBriefing
from ...config import plugins
from ...core.caller import Caller
from ...core.method import Record, current_caller
from ...core.plugin_thread import call_here, call_plugin
from ...core.protocol import Playthrough
from ...core.saved_folders import FolderContents, temporary_folder
from ...errors import PluginError, Unfinished
from ..environment.base import EpisodeContext
from ..settings import ServeSettings

T = TypeVar("T")
Stream = Playthrough[ServeEpisode, ServeSettings]

_CLOSE_SECONDS = 30


class Keeper:
    """Runs a `Method`, which is told nothing but briefings and records. Each step may raise `Unfinished`."""

    _call = staticmethod(call_here)

    def __init__(self, stream: Stream, build: Callable[[], Any]) -> None:
        self._stream, self._episode = stream, EpisodeContext.of(stream.episode)
        self._build = build
        self._label = plugins.label(stream.settings.method or "")
        if arguments := stream.settings.method_args:  # with others, it is another method
            self._label += f"-{digest(encode(arguments))[:8]}"
        self._method: Any = None
        self._state: Any = None

    async def start(self) -> int:
        """Build the method and its first state, and return its block."""

        async def start() -> int:
            self._method = await self._call(self._build)
            block = await self._call(getattr, self._method, "block", 1)
            if problem := block_problem(block):
                raise PluginError(problem)
            await self._start_state()
            return block

        return await self._step(self._stream.tasks[0], "start", start)

    async def _start_state(self) -> None:
        if hasattr(self._method, "start"):
            self._state = await self._call(self._method.start)

    async def context(self, task: str, briefing: ServeBriefing, *, alone: bool = False) -> list[str]:
        async def texts() -> list[str]:
            method, state = self._for_reading(task)
            given = await call_here(method.context, state, briefing)
            texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            for text in texts:
                if not isinstance(text, str):
                    raise PluginError(f"{self._label}.context must give strings, not {text!r:.80}")
            return [safe(text) for text in texts if text]

        return await self._step(task, "context", partial(self._call, texts), alone=alone)

    def _for_reading(self, task: str) -> tuple[Any, Any]:
        return self._method, self._state

    async def update(self, records: Sequence[Record], after: str) -> None:
        async def update() -> None:
            state = await self._call(self._method.update, self._state, records)
            if state is None and self._state is not None:
                raise PluginError(f"{self._label}.update must return the new state, and it returned None")
            self._state = state

        await self._step(after, "update", update)

    async def branch(self, records: Sequence[Record], after: str) -> Keeper:
        """Another keeper, whose state is this one's after an update."""

        async def copied() -> tuple[Any, Any]:
            return self._copied(after)

        other = copy.copy(self)
        other._method, other._state = await self._step(after, "copy", partial(self._call, copied))
        await other.update(records, after)
        return other

    def _copied(self, task: str) -> tuple[Any, Any]:
        return self._method, copy.deepcopy(self._state)

    async def close(self) -> None:
        """Release what it holds."""

    async def _step(self, task: str, name: str, work: Callable[[], Awaitable[T]], *, alone: bool = True) -> T:
        async def connected(caller: Caller) -> T:
            token = current_caller.set(caller)
            try:
                return await work()
            finally:
                current_caller.reset(token)

        following = self._episode.positions[task] + (name == "update")
        needed_by = self._stream.tasks[following] if following < len(self._stream.tasks) else ""
        # A fork inherits calls by their place, and those of another method are of no use to it.
        place = f"{task}/{name}/{self._label}"
        return await self._stream.attempt(task, place, connected, needed_by=needed_by, alone=alone)


def block_problem(block: object) -> str:
    if isinstance(block, property) or (type(block) is int and block > 0):
        return ""
    return f"`block` must be a whole number from 1, not {block!r:.40}"


class TruthKeeper(Keeper):
    def _for_reading(self, task: str) -> tuple[Any, Any]:
        policy = self._episode.policies[self._episode.tasks[task].window]
        return self._method, (policy, self._episode.episode.visible.kinds)


class CopyingKeeper(Keeper):
    _call = staticmethod(call_plugin)
    _frozen: _Frozen | None = None

    async def update(self, records: Sequence[Record], after: str) -> None:
        self._frozen = None
        await super().update(records, after)

    def _copied(self, task: str) -> tuple[Any, Any]:
        return self._for_reading(task)

    def _for_reading(self, task: str) -> tuple[Any, Any]:
        try:
            self._frozen = self._frozen or _Frozen((self._method, self._state))
            return self._frozen.thawed()
        except Exception as error:
            raise PluginError(
                f"{self._label} and its state are copied for each task, so that no task changes them. "
                f"That failed: {error}. A method that holds a store or a client derives from `StoreMethod`."
            ) from None


class _Frozen(pickle.Pickler):
    """Gives what `copy.deepcopy` would, in C. A state grows with its stream, and every task needs a copy.

    Classes, functions and whatever copies itself are not pickled, but set aside and referred to by number.
    """

    def __init__(self, value: object) -> None:
        self._pickled = io.BytesIO()
        self._set_aside: list[object] = []
        super().__init__(self._pickled, pickle.HIGHEST_PROTOCOL)
        self.dump(value)

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType | ModuleType)
        if value is _Frozen or not (is_code or hasattr(value, "__deepcopy__")):
            return NotImplemented
        self._set_aside.append(value)
        return _Frozen, (len(self._set_aside) - 1,)

    def thawed(self) -> Any:
        def restore(number: int) -> object:
            value = self._set_aside[number]
            return value if isinstance(value, Record | ModuleType) else copy.deepcopy(value)

        class Thawing(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                return restore if name == "_Frozen" else super().find_class(module, name)

        return Thawing(io.BytesIO(self._pickled.getvalue())).load()


class FolderKeeper(Keeper):
    """After each update the folder is saved and the store is closed. The next step loads the latest snapshot.

    So resume and fork pass over the updates that were made, and find the very store that the run had. One
    that stayed open could differ from its snapshot, if only in how it breaks ties, and an interrupted step
    would then ask for other calls than those that were paid for. The store is also closed after a `context`
    that changed the folder, and after every test's, so that not even what it fails to save outlasts one.
    """

    _call = staticmethod(call_plugin)

    def __init__(self, stream: Stream, build: Callable[[], Any]) -> None:
        super().__init__(stream, build)
        self._folders = stream.folders
        self._owner = self._label
        self._trunk: FolderKeeper | None = None
        """For a branch that has yet to be saved, the keeper whose store it starts from."""
        self._one_at_a_time = anyio.Lock()
        self._cleanup = ExitStack()
        self._opened_for: str | None = None
        """The task for which the store was opened. None while it is closed."""
        self._saved: str | None = None
        """The snapshot of the last update, if that was made here and not passed over."""
        self._folder = Path()
        self._parts: list[str] = []
        """What the folder held once the store was opened."""

    async def _start_state(self) -> None:
        """Which snapshot to open depends on the first step that is left to do."""

    async def context(self, task: str, briefing: ServeBriefing, *, alone: bool = True) -> list[str]:
        async with self._one_at_a_time:
            is_unchanged = False
            try:
                await self._open(task)
                texts = await super().context(task, briefing, alone=True)
                if self._episode.tasks[task].phase == "serve":
                    is_unchanged = (await self._step(task, "save", self._contents)).parts == self._parts
                return texts
            finally:
                if not is_unchanged:
                    await self.close()

    async def update(self, records: Sequence[Record], after: str) -> None:
        async def save() -> None:
            place = f"{after}/save/{self._label}"
            self._saved = self._folders.save(self._owner, after, place, await self._contents())

        async with self._one_at_a_time:
            try:
                if self._saved or not self._folders.index.has_any_since(self._owner, after):
                    await self._open(after)
                    await super().update(records, after)
                    # A step of its own, since a store may catch a failed call and go on without it.
                    await self._step(after, "save", save)
            finally:
                await self.close()

    async def branch(self, records: Sequence[Record], after: str) -> Keeper:
        await self.close()
        other = FolderKeeper(self._stream, self._build)
        other._owner, other._trunk = f"{self._label}/tests", self
        await other.update(records, after)
        other._trunk = None
        return other

    def _snapshot_for(self, task: str) -> str | None:
        if self._trunk:
            return self._trunk._snapshot_for(task)
        return self._saved or self._folders.index.before(self._owner, task)

    async def close(self) -> None:
        task, self._opened_for = self._opened_for, None
        with self._cleanup, anyio.move_on_after(_CLOSE_SECONDS), suppress(Unfinished):
            if task is not None:
                await self._step(task, "close", partial(self._call, self._method.close, self._state))

    async def _open(self, task: str) -> None:
        """Open the store as the tasks before this one left it, unless it is open."""
        if self._opened_for is not None:
            return
        snapshot = self._snapshot_for(task)

        async def load() -> None:
            self._folder = Path(self._cleanup.enter_context(temporary_folder()))
            await self._folders.restore(snapshot, self._folder)
            self._method = await self._call(self._build)
            self._method.folder = self._folder
            self._state = await self._call(self._method.load if snapshot else self._method.start)
            self._opened_for = task
            self._parts = (await self._contents()).parts

        # A snapshot is always loaded at the same place, so a call that this takes is paid for once.
        await self._step(self._stream.tasks[0], f"load/{snapshot[:8]}" if snapshot else "start", load)

    async def _contents(self) -> FolderContents:
        await self._call(self._method.save, self._state)
        return await self._folders.read(self._folder)
