"""The CPU time to sample, certify and encode episodes.

An `adaexplore` episode is held against numpy's time to sample normals, and `servelearn` against release 1.0.
"""

from __future__ import annotations

import json
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from .baseline import RELEASE
from .bench import DRIFTLAB, Bench, Measurement

_NORMALS_AN_EPISODE = 10


def rows(episodes: int | None = None) -> Iterator[Measurement]:
    # A child's peak memory starts from its parent's, so this process must not grow by loading the compiler.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        ours, numpy = pool.submit(_milliseconds, episodes).result()
    yield Measurement("compiling an `adaexplore` episode", "ms", ours, "2,048 × 8 normals", numpy, 100)


def against_release(bench: Bench, release: Path, source: str = "servelearn") -> Iterator[Measurement]:
    """Each release's `driftlab compile`, start-up included, on its own copy of a bundled dataset."""
    before, our_episodes = _compile(bench, DRIFTLAB, source, "today")
    theirs, their_episodes = _compile(bench, [release], source, "release")
    if our_episodes != their_episodes:
        raise click.ClickException(
            f"`{source}` has {our_episodes} episodes, and {their_episodes} in {RELEASE}."
        )
    # Ours runs before and after, so that a machine that changes its pace slows both alike.
    after, _ = _compile(bench, DRIFTLAB, source, "today")
    yield Measurement(f"compiling `{source}`, CPU", "s", (before + after) / 2, RELEASE, theirs, 0.5)


def _compile(bench: Bench, program: Sequence[object], source: str, name: str) -> tuple[float, int]:
    """The CPU seconds, and the number of episodes that were written."""
    folder = bench.folder / f"compiled-{name}"
    cost = bench.measure(*program, "compile", source, "--workers", 1, "-o", folder)
    manifest = json.loads((folder / "manifest.json").read_bytes())
    return cost.cpu_seconds, sum(split["episodes"] for split in manifest["splits"].values())


def _milliseconds(episodes: int | None) -> tuple[float, float]:
    """The two take turns, so that a machine that changes its pace slows both alike."""
    import numpy as np

    from ... import compiler
    from ...compiler.encoding import encode_episode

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
