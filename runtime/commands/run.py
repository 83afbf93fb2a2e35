"""`run`: from a source and some options to new runs in a log, played."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ... import compiler, prompts
from ...compiler.datasets.dataset import encode_episode
from ...eventlog import RunScore, score
from ...eventlog.encoding import digest, encode, safe
from ...eventlog.events import Planned, Shard
from ...eventlog.store.batch import Batch
from ...eventlog.store.writer import Writer
from ..config import plugins
from ..config.model_profile import OPERATIONAL
from ..config.options import Options
from ..config.settings import Settings
from ..engine import scheduler
from ..engine.executor import Executor, venue_at
from ..engine.run_context import RunConfig, RunContext
from ..engine.scheduler import Monitor
from . import run_setup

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
    given, monitor = Options.gather({"log": log, **options}, config), monitor or Monitor()
    with venue_at(given.cluster, monitor.announce) as venue:
        dataset, stages = prepare(source, given, venue)
        names = [stage.script.run for stage in stages]
        with Writer(given.log, create=True) as writer:
            run_setup.claim(writer, names)
            writer.commit(plans(dataset, stages, given))
            scheduler.play(writer, stages, venue, monitor)
            return [result for name in names for result in score(writer, name)]


def prepare(source: Source, options: Options, venue: Executor) -> tuple[compiler.Dataset, list[RunContext]]:
    """The episodes and the runs that some options ask for. Nothing is written, and nobody is called."""
    if not isinstance(source, compiler.Dataset):
        source = compiler.compile(source, seed=options.seed, episodes=options.episodes, workers=venue.workers)
    elif options.episodes:
        raise compiler.InputError(
            "This dataset is compiled already, so `episodes` cannot apply. Use `limit`."
        )
    protocol = source.only_split().protocol
    if not (players := options.players()):
        raise compiler.InputError(
            "Say who plays: --agent NAME (see `driftlab list`) or --model PROFILE.yaml."
        )
    templates = run_setup.overridden(prompts.bundled(protocol), options.prompts)
    shared = options.shared_settings()
    variant = [plugins.label(name) for name in (options.method, options.mode) if name]
    stages = []
    for label, agent, model in players:
        parts = [label, *variant] if options.name is None else [options.name, *[label] * (len(players) > 1)]
        settings = Settings(agent=agent, model=model, **shared)
        stages.append(venue.stage(RunConfig("-".join(parts), protocol, settings, templates)))
    return source, stages


def plans(dataset: compiler.Dataset, stages: Sequence[RunContext], options: Options) -> Iterator[Batch]:
    """Each episode with its plan for each run, one at a time, and last each run's `started` event."""
    split, (index, shards) = dataset.only_split(), options.share()
    if index >= min(len(split), options.limit or len(split)) * options.repeats:
        raise compiler.InputError(f"Shard {options.shard} would be empty: there are too few episodes.")
    notes: dict[str, set[str]] = defaultdict(set)
    all_episodes, position = hashlib.sha256(), 0
    for position, episode in enumerate(islice(split, options.limit)):
        batch, content = Batch(), encode_episode(episode)
        all_episodes.update(content if options.shard else b"")
        repeats = [r for r in range(options.repeats) if (position * options.repeats + r) % shards == index]
        for stage in stages if repeats else ():
            name, tasks = stage.script.run, tuple(stage.protocol.tasks(episode, stage.settings))
            planned = Planned(episode.scenario, episode.labels, batch.add_text(content), tasks, position)
            batch.events += (run_setup.event(name, planned, episode.id, repeat) for repeat in repeats)
            notes[name].update(stage.protocol.notes(episode, stage.settings))
        yield batch

    batch = Batch()
    spec = dataset.spec and batch.add_text(encode(dataset.spec))
    source, shard = safe(f"{dataset.source}:{split.name}"), None
    for script in (stage.script for stage in stages):
        if options.shard:
            whole = _identity(script) | {"repeats": options.repeats, "episodes": all_episodes.hexdigest()}
            shard = Shard(index + 1, shards, (position + 1) * options.repeats, whole)
        batch.events.append(
            run_setup.started(script, batch, source, spec, sorted(notes[script.run]), shard=shard)
        )
    yield batch


def _identity(script: RunConfig) -> dict[str, Any]:
    """What makes a run the same on any machine, whatever its paths, endpoints and limits are there."""
    settings = script.settings
    identity = settings.model_dump(mode="json", exclude={"concurrency", "max_cost", "branch"})
    for role in ("model", "judge", "responder"):
        if profile := getattr(settings, role):
            identity[role] = profile.model_dump(mode="json", exclude=set(OPERATIONAL))
    for kind in ("agent", "method"):
        if (name := identity[kind]) and not name.startswith(plugins.IN_MEMORY):
            identity[kind] = plugins.fingerprint(name)
    if settings.search and "://" in settings.search:
        identity["search"] = "searxng"
    if settings.corpus and os.path.isfile(settings.corpus):
        with Path(settings.corpus).open("rb") as corpus:
            identity["corpus"] = hashlib.file_digest(corpus, "sha256").hexdigest()
    return identity | {"prompts": digest(encode(script.prompts))}
