"""What events refer to by hash: specs, prompts, episodes, requests, replies and saved folders.

All runs of a log share one store of these. So `merge` copies, and `replay` checks, only what a run's events
lead to.
"""

from __future__ import annotations

from .. import events
from ..encoding import encode
from . import snapshots
from .batch import Batch
from .reader import Log


class Contents:
    """Reads each text and request of a log once, and raises `Damaged` if it does not match its hash."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._texts: set[str] = set()
        self._requests: set[str] = set()

    def add_to(self, batch: Batch, data: events.Data) -> None:
        """Add the rows that an event needs, besides those that were added for earlier ones."""
        match data:
            case events.Started():
                self._add_texts(batch, data.prompts, data.spec)
            case events.Planned():
                self._add_texts(batch, data.content)
            case events.Recalled():
                self._add_request(batch, data.memory)
            case events.Called() | events.Acted():
                self._add_request(batch, data.request)
                self._add_texts(batch, data.reply)
            case events.Failed():
                self._add_request(batch, data.request)
            case events.Saved():
                self._add_snapshot(batch, data.snapshot)

    def _add_texts(self, batch: Batch, *keys: str | None) -> None:
        for key in keys:
            if key and key not in self._texts:
                batch.texts[key] = self._log.text(key)
                self._texts.add(key)

    def _add_request(self, batch: Batch, key: str | None) -> None:
        if key is None or key in self._requests:
            return
        parts = self._log.parts(key)
        parent, pieces = self._log.pieces(key)
        if parent not in self._requests:  # another run made the same request first, after one of its own
            parent, pieces = None, parts
        new = (piece for piece in pieces if isinstance(piece, str) and piece not in self._texts)
        batch.parts.update((piece, self._log.text(piece)) for piece in new)
        batch.requests.append((key, parent, encode(pieces)))
        self._requests.add(key)

    def _add_snapshot(self, batch: Batch, key: str | None) -> None:
        while key and key not in self._texts:
            delta = self._log.load(key, snapshots.SnapshotDelta)
            parts = (piece for piece in delta.pieces if isinstance(piece, str))
            self._add_texts(batch, key, *(part for part in parts if not snapshots.is_heading(part)))
            key = delta.parent
