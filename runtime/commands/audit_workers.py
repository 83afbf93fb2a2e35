"""Spreading an audit's work over processes, once it has turned out to be long."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Self, TypeVar

from ...compiler.datasets.generate import process_pool

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE_SECONDS = 5.0
"""Each process takes a second or two to start, which is more than a small audit would gain."""


class AuditWorkers:
    """Up to `count` processes. No result depends on where it was computed."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._began = time.process_time()
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=kind is None, cancel_futures=True)

    def map(self, job: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The job's result for each item, in order. All three must be picklable."""
        for position, item in enumerate(items):
            if self._count > 1 and time.process_time() - self._began > _PATIENCE_SECONDS:
                self._pool = self._pool or process_pool(self._count)
                yield from self._pool.map(job, items[position:])
                return
            yield job(item)
