"""Sampling a split's episodes, here or in other processes. The bytes are the same either way."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial

import msgspec

from ..encoding import decode_episode, encode_episode
from ..episode import BaseEpisode
from ..errors import InputError
from ..language.diagnostics import SpecError
from ..language.spec_text import SpecText
from ..scenario import SampleKey
from ..spec import Recipe, Spec
from .dataset import MAX_EPISODES, Split, SplitIndex, spread

Workers = int | Callable[[Callable[[SampleKey], bytes | None], list[SampleKey]], Iterable[bytes | None]]
"""A number of local processes, or a `map` that runs elsewhere and keeps the order."""


def sampled_split(spec: Spec, recipe: Recipe, seed: int, workers: Workers) -> Split:
    """The split that a recipe describes. Its scenarios are checked now, and sampled when it is read."""
    spec.check(recipe.scenarios)
    counts = {name: recipe.episodes or spec.scenario(name).episodes for name in recipe.scenarios}
    protocol, size = spec.protocol(recipe.scenarios[0]), sum(counts.values())
    if not 0 < size <= MAX_EPISODES:
        raise InputError(f"{spec.file_name}: a split can have 1 to {MAX_EPISODES:,} episodes, not {size:,}.")

    def all_keys() -> Iterator[SampleKey]:
        for turn in range(max(counts.values())):
            for place, (name, count) in enumerate(counts.items()):
                if turn < count:
                    variants = getattr(spec.scenario(name), "variants", 1)
                    yield SampleKey(seed, name, recipe.split, _index(turn, count, variants, place))

    def read(positions: Sequence[int] | None = None) -> Iterator[BaseEpisode]:
        wanted = range(size) if positions is None else set(positions)
        keys = [key for position, key in enumerate(all_keys()) if position in wanted]
        for episode in sample(keys):
            spec.warn(episode.scenario, episode)
            yield episode

    def sample(keys: list[SampleKey]) -> Iterator[BaseEpisode]:
        for name in dict.fromkeys(key.scenario for key in keys):
            spec.examine(name, seed)
        if workers == 1:
            yield from (spec.scenario(key.scenario).sample(key) for key in keys)
            return
        mapped = partial(_in_processes, workers) if isinstance(workers, int) else workers
        lines = mapped(partial(_sample_line, msgspec.json.encode(spec.stored())), keys)
        for key, line in zip(keys, lines, strict=True):
            # What failed is sampled again here, where its diagnostic has the file's real name.
            if line is None:
                yield spec.scenario(key.scenario).sample(key)
            else:
                yield decode_episode(protocol, line)

    index = SplitIndex(lambda: [key.scenario for key in all_keys()], read)
    return Split(recipe.split or recipe.scenarios[0], protocol, size, read, index)


def _index(turn: int, count: int, variants: int, place: int) -> int:
    """Which episode a scenario gives at a turn, if its episodes take some `variants` in rotation.

    A last rotation that is cut short begins at another variant in each scenario, so that the split has all.
    """
    if turn < count - count % variants:
        return turn
    start = spread(variants)[(place + place // variants) % variants]
    return turn - turn % variants + (start + turn) % variants


def _in_processes(
    workers: int, job: Callable[[SampleKey], bytes | None], keys: list[SampleKey]
) -> Iterator[bytes | None]:
    pool = process_pool(min(workers, len(keys)))
    # About four chunks for each worker balance the load, and small ones keep the progress bar moving.
    chunk_size = max(1, min(16, len(keys) // (4 * workers)))
    try:
        yield from pool.map(job, keys, chunksize=chunk_size)
    finally:
        pool.shutdown(cancel_futures=True)


def process_pool(workers: int) -> ProcessPoolExecutor:
    """Processes that start afresh, and end when this one does."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_parent)


def _end_with_parent() -> None:
    """In a worker: leave Ctrl-C to the parent, and do not outlive it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@lru_cache(maxsize=4)
def _spec(text: bytes) -> Spec:
    return Spec(msgspec.json.decode(text, type=SpecText))


def _sample_line(text: bytes, key: SampleKey) -> bytes | None:
    try:
        return encode_episode(_spec(text).scenario(key.scenario).sample(key))
    except SpecError:
        return None
