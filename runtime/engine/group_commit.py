"""Group commit: all that is ready in one turn of the event loop goes to disk in one transaction."""

from __future__ import annotations

from collections.abc import Mapping

from anyio.lowlevel import cancel_shielded_checkpoint

from ...eventlog import LogError
from ...eventlog.store.batch import Batch
from ...eventlog.store.writer import Writer
from ..errors import Paused
from .run_state import RunState


class Committer:
    """The `Sink` of all episodes that are played on the writer's machine.

    It writes on the event loop's own thread. Replies that arrive meanwhile make up the next group, so a
    slow disk gets larger groups and not a longer queue.
    """

    def __init__(self, writer: Writer, states: Mapping[str, RunState]) -> None:
        self.batch = Batch()
        self._writer = writer
        self._states = states

    async def commit(self) -> None:
        waiting = self.batch
        await cancel_shielded_checkpoint()
        if waiting is self.batch:
            try:
                self.flush()
            except LogError as error:
                self._stop(str(error))
                raise Paused(str(error)) from None

    def flush(self) -> None:
        """Commit now. After a failure the rows stay, and every later commit tries them again."""
        if self.batch:
            self._write()
            committed, self.batch = self.batch, Batch()
            for event in committed.events:
                self._states[event.run].count(event)

    def _write(self) -> None:
        try:
            self._writer.commit([self.batch])
        except LogError as error:
            if not self._writer.release_space():
                raise
            self._stop(str(error))
            self._writer.commit([self.batch])
        if self._writer.is_displaced:
            self._stop("its log was moved or deleted")

    def _stop(self, reason: str) -> None:
        for state in self._states.values():
            state.stop(reason)
