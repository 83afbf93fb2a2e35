"""`run`: from a source and some options to new runs in a log, played."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from .. import compiler, prompts
from ..compiler.dataset import encode_episode
from ..eventlog import RunScore, score
from ..eventlog.batch import Batch
from ..eventlog.encoding import encode, safe
from ..eventlog.events import Planned
from ..eventlog.writer import Writer
from . import beginning, plugins, runner
from .options import Options
from .runner import Monitor
from .settings import Settings
from .stage import Script, Stage

Source = str | os.PathLike[str] | compiler.Dataset


def run(
    source: Source,
    log: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    monitor: Monitor | None = None,
    **options: Any,
) -> list[RunScore]:
    """Play a source, and return the scores of each run that this made.

    The options are those of `driftlab run`, such as `agent="scientist"`, `model="qwen.yaml"` or `episodes=8`.
    """
    given = Options.gather({"log": log, **options}, config)
    dataset, stages = prepare(source, given)
    names = [stage.script.run for stage in stages]
    with Writer(given.log, create=True) as writer:
        beginning.claim(writer, names)
        writer.commit(plans(dataset, stages, given))
        runner.play(writer, stages, monitor or Monitor())
        return [result for name in names for result in score(writer, name)]


def prepare(source: Source, options: Options) -> tuple[compiler.Dataset, list[Stage]]:
    """The episodes and the runs that some options ask for. Nothing is written, and nobody is called."""
    if not isinstance(source, compiler.Dataset):
        source = compiler.compile(source, seed=options.seed, episodes=options.episodes)
    elif options.episodes:
        raise compiler.InputError(
            "This dataset is compiled already, so `episodes` cannot apply. Use `limit`."
        )
    protocol = source.only_split().protocol
    if not (players := options.players()):
        raise compiler.InputError(
            "Say who plays: --agent NAME (see `driftlab list`) or --model PROFILE.yaml."
        )
    templates = beginning.overridden(prompts.bundled(protocol), options.prompts)
    shared, clients = options.shared_settings(), {}
    variant = [plugins.label(name) for name in (options.method, options.mode) if name]
    stages = []
    for label, agent, model in players:
        parts = [label, *variant] if options.name is None else [options.name, *[label] * (len(players) > 1)]
        settings = Settings(agent=agent, model=model, **shared)
        stages.append(Stage(Script("-".join(parts), protocol, settings, templates), clients))
    return source, stages


def plans(dataset: compiler.Dataset, stages: Sequence[Stage], options: Options) -> Iterator[Batch]:
    """Each episode with its plan for each run, one at a time, and last each run's `started` event."""
    split, (index, shards) = dataset.only_split(), options.share()
    if index >= min(len(split), options.limit or len(split)) * options.repeats:
        raise compiler.InputError(f"Shard {options.shard} would be empty: there are too few episodes.")
    notes: dict[str, set[str]] = defaultdict(set)
    for position, episode in enumerate(islice(split, options.limit)):
        batch = Batch()
        repeats = [r for r in range(options.repeats) if (position * options.repeats + r) % shards == index]
        for stage in stages if repeats else ():
            name, tasks = stage.script.run, tuple(stage.protocol.tasks(episode, stage.settings))
            planned = Planned(
                episode.scenario, episode.labels, batch.add_text(encode_episode(episode)), tasks, position
            )
            batch.events += (beginning.event(name, planned, episode.id, repeat) for repeat in repeats)
            notes[name].update(stage.protocol.notes(episode, stage.settings))
        yield batch

    batch = Batch()
    spec = dataset.spec and batch.add_text(encode(dataset.spec))
    source, shard = safe(f"{dataset.source}:{split.name}"), options.shard and f"{index + 1}/{shards}"
    for script in (stage.script for stage in stages):
        batch.events.append(
            beginning.started(script, batch, source, spec, sorted(notes[script.run]), shard=shard)
        )
    yield batch
