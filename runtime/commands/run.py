"""`run`: from a source and some options to new runs in a log, played."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from msgspec import UNSET
from msgspec.structs import replace

from ... import compiler
from ...compiler.datasets.dataset import encode_episode
from ...compiler.episode import BaseEpisode
from ...compiler.language.spec_text import Overrides
from ...eventlog import RunScore, score
from ...eventlog.encoding import digest, encode, safe
from ...eventlog.events import Planned, Shard
from ...eventlog.store.batch import Batch
from ...eventlog.store.writer import Writer
from ..config import plugins
from ..config.options import Options
from ..core.protocol import default_templates, protocol_named
from ..engine import scheduler
from ..engine.run_config import RunConfig
from ..engine.scheduler import Monitor
from . import run_setup
from .run_setup import AgentName, MethodName, PathName

if TYPE_CHECKING:
    from ...compiler.datasets.generate import Workers

Source = str | os.PathLike[str] | compiler.Dataset


def run(
    source: Source,
    log: PathName | None = None,
    *,
    agent: AgentName | Sequence[AgentName] = (),
    model: PathName | Sequence[PathName] = (),
    agent_command: str | Sequence[str] | None = None,
    agent_timeout: float | None = None,
    extra_model: PathName | Sequence[PathName] = (),
    method: MethodName | None = None,
    agent_args: Mapping[str, Any] | None = None,
    method_args: Mapping[str, Any] | None = None,
    judge: PathName | None = None,
    responder: PathName | None = None,
    prompts: PathName | None = None,
    name: str | None = None,
    seed: int | None = None,
    episodes: int | None = None,
    set: Overrides = (),
    limit: int | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    shard: str | None = None,
    cluster: str | None = None,
    config: PathName | None = None,
    monitor: Monitor | None = None,
    **protocol_options: str | int | float | PathName | Sequence[str] | None,
) -> list[RunScore]:
    """Play a source, and return the scores of each run that this made.

    Args:
        source: A spec file, a compiled folder, a bundled name or a `Dataset`. `SOURCE:NAME` picks one
            scenario or split.
        log: The log to add to, `runs.db` by default. It is created if it does not exist.
        agent: A registered name, `file.py:Name`, `package.module:Name` or a class. Several make a run each.
        model: The path of a model's profile. Several make a run each. With a plug-in `agent`, it is the
            model that the agent calls.
        agent_command: A program that is started for each task, and plays it over MCP.
        agent_timeout: After how many seconds without a call an agent that owns its loop is stopped.
        extra_model: Profiles of further models that the recording endpoint serves, such as an embedder.
        method: The learning method, named in the same ways as an agent.
        agent_args: Keywords for the agent's class, as JSON data. They are stored in the log.
        method_args: The same for the method's.
        judge: The profile of the model that judges free text.
        responder: The profile of the model that answers the agent's questions.
        prompts: A folder of templates that override the bundled ones.
        name: The run's name. By default it is made of the agent's or the profile's, and the method's.
        seed: The seed of the episodes and of `turn.rng`, 0 by default.
        episodes: How many episodes to compile for each scenario.
        set: Attributes to change in each scenario: `{"feedback.noise": "10%"}`, or `PATH=VALUE` strings.
        limit: Play only the first so many episodes.
        repeats: How often to play each episode.
        concurrency: How many tasks each run has in play at once.
        max_cost: Pause each run once it has cost so many US dollars.
        shard: `I/N` plays one of N shares, which `merge` joins.
        cluster: A Dask scheduler's address, or `local:N` for N processes.
        config: A YAML file with any of these options. Keywords come first.
        monitor: Shows progress. It serves the command line, and may change.
        **protocol_options: The protocol's own options, such as `branch="all"` or `mode="ask_only"`.

    Raises:
        InputError: The source or an option cannot be used. Nothing has been paid.
        LogError: The log cannot be written.
    """
    keywords = {
        "log": log,
        "agent": agent,
        "model": model,
        "agent_command": agent_command,
        "agent_timeout": agent_timeout,
        "extra_model": extra_model,
        "method": method,
        "agent_args": agent_args,
        "method_args": method_args,
        "judge": judge,
        "responder": responder,
        "prompts": prompts,
        "name": name,
        "seed": seed,
        "episodes": episodes,
        "set": set,
        "limit": limit,
        "repeats": repeats,
        "concurrency": concurrency,
        "max_cost": max_cost,
        "shard": shard,
        "cluster": cluster,
    }
    options = Options.gather(keywords | protocol_options, config)
    monitor = monitor or Monitor()
    with run_setup.executor_at(options.cluster, monitor) as executor:
        dataset, configs = prepare(source, options, executor.workers)
        contexts = [executor.context(each) for each in configs]
        names = [each.run for each in configs]
        with Writer(options.log, create=True) as writer:
            run_setup.claim(writer, names)
            writer.commit(_plans(dataset, configs, options, monitor))
            scheduler.play(writer, contexts, executor, monitor)
            return [result for each in names for result in score(writer, each)]


def prepare(
    source: Source, options: Options, workers: Workers = 1
) -> tuple[compiler.Dataset, list[RunConfig]]:
    """The episodes and the runs that some options ask for. Nothing is written, and nobody is called."""
    if not isinstance(source, compiler.Dataset):
        source = compiler.compile(
            source, seed=options.seed, episodes=options.episodes, workers=workers, set=options.set
        )
    elif options.episodes:
        raise compiler.InputError(
            "This dataset is compiled already, so `episodes` cannot apply. Use `limit`."
        )
    elif options.set:
        raise compiler.InputError("This dataset is compiled already. Give `set` to `compile` instead.")
    protocol = source.only_split().protocol
    settings_type = protocol_named(protocol).settings_type
    shared = options.settings(settings_type, protocol)
    choices = options.agent_choices(protocol)
    if not choices:
        raise compiler.InputError(
            "Say who plays: --agent NAME (see `driftlab list`) or --model PROFILE.yaml."
        )
    templates = run_setup.overridden(default_templates(protocol), options.prompts)

    configs = []
    for choice in choices:
        settings = settings_type(agent=choice.agent, model=choice.model, **shared)
        if options.name is None:
            parts = [choice.label, plugins.label(settings.method or ""), *settings.name_parts()]
            name = "-".join(filter(None, parts))
        elif len(choices) > 1:
            name = f"{options.name}-{choice.label}"
        else:
            name = options.name
        configs.append(RunConfig(name, protocol, settings, templates))
    return source, configs


def _plans(
    dataset: compiler.Dataset, configs: Sequence[RunConfig], options: Options, monitor: Monitor
) -> Iterator[Batch]:
    """Each episode with its plan for each run, one at a time, and last each run's `started` event."""
    split = dataset.only_split()
    protocol = protocol_named(split.protocol)
    share, shares = options.share()
    plays = min(len(split), options.limit or len(split)) * options.repeats
    if share >= plays:
        raise compiler.InputError(f"Shard {options.shard} would be empty: there are too few episodes.")

    notes: dict[str, set[str]] = defaultdict(set)
    warnings: set[str] = set()
    all_episodes = hashlib.sha256()
    for position, episode in enumerate(islice(split, options.limit)):
        content = encode_episode(episode)
        if options.shard:
            all_episodes.update(content)
        first_play = position * options.repeats
        repeats = [repeat for repeat in range(options.repeats) if (first_play + repeat) % shares == share]
        if not repeats:
            continue
        batch = Batch()
        for config in configs:
            tasks = tuple(protocol.tasks(episode, config.settings))
            stored = batch.add_text(content)
            planned = Planned(episode.scenario, episode.labels, stored, tasks, position, _original(episode))
            batch.events += (run_setup.event(config.run, planned, episode.id, repeat) for repeat in repeats)
            notes[config.run].update(protocol.notes(episode, config.settings))
            warnings.update(protocol.warnings(episode, config.settings))
        yield batch
    run_setup.announce_warnings(warnings, monitor)

    batch = Batch()
    spec = dataset.spec and batch.add_text(encode(dataset.spec))
    source = safe(f"{dataset.source}:{split.name}")
    for config in configs:
        shard = None
        if options.shard:
            whole = _identity(config) | {"repeats": options.repeats, "episodes": all_episodes.hexdigest()}
            shard = Shard(share + 1, shares, plays, whole)
        notes[config.run].update(config.notes())
        remarks = [*run_setup.override_notes(dataset.spec), *sorted(notes[config.run])]
        started = run_setup.started(config, batch, source, spec, remarks, shard=shard)
        batch.events.append(started)
    yield batch


def _original(episode: BaseEpisode) -> str | None:
    """Runs are paired by the hash that an episode would have with perfect feedback. None if it has that."""
    if episode.feedback is UNSET:
        return None
    return digest(encode_episode(replace(episode, feedback=UNSET)))


def _identity(config: RunConfig) -> dict[str, Any]:
    """What all shards of a run have in common, on whichever machine or in whichever process they play."""
    identity = config.settings.identity()
    for component in config.components():
        identity[component.kind] = plugins.describe(component.fingerprint())
    return identity | {"prompts": digest(encode(config.templates))}
