"""The CPU time to sample, certify and encode an `adaexplore` episode, beside numpy's to sample normals."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from .bench import Measurement

_NORMALS_AN_EPISODE = 10


def rows(episodes: int | None = None) -> Iterator[Measurement]:
    # A child's peak memory starts from its parent's, so this process must not grow by loading the compiler.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        ours, numpy = pool.submit(_milliseconds, episodes).result()
    yield Measurement("compiling an `adaexplore` episode", "ms", ours, "2,048 × 8 normals", numpy, 100)


def _milliseconds(episodes: int | None) -> tuple[float, float]:
    """The two take turns, so that a machine that changes its pace slows both alike."""
    import numpy as np

    from ... import compiler
    from ...compiler.datasets.dataset import encode_episode

    split = compiler.compile("adaexplore:test", episodes=episodes).only_split()
    generator, sampled = np.random.default_rng(0), iter(split)
    next(sampled)  # the first comes with the examination of every scenario
    normals, began = 0.0, time.process_time()
    for episode in sampled:
        encode_episode(episode)
        before = time.process_time()
        for _ in range(_NORMALS_AN_EPISODE):
            generator.standard_normal((2048, 8))
        normals += time.process_time() - before
    ours, count = time.process_time() - began - normals, len(split) - 1
    return 1000 * ours / count, 1000 * normals / count / _NORMALS_AN_EPISODE
