"""`run`: from sources and options to runs in a log, played."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from ...compiler.language.spec_text import Overrides
from ...eventlog import RunScore, score
from ...eventlog.store.batch import Batch
from ...eventlog.store.writer import Writer
from ..config.options import Experiment
from ..engine import scheduler
from ..engine.executor import Executor
from ..engine.scheduler import Monitor
from . import planning, run_setup
from .grid import Grid, Sources, check_plugins
from .resume import verify_unfinished
from .run_setup import AgentName, MethodName, PathName


def run(
    source: Sources = None,
    log: PathName | None = None,
    *,
    agent: AgentName | Sequence[AgentName] = (),
    model: PathName | Sequence[PathName] = (),
    agent_command: str | Sequence[str] | None = None,
    agent_timeout: float | None = None,
    extra_model: PathName | Sequence[PathName] = (),
    method: MethodName | Sequence[MethodName] | None = None,
    agent_args: Mapping[str, Any] | None = None,
    method_args: Mapping[str, Any] | None = None,
    judge: PathName | None = None,
    responder: PathName | None = None,
    prompts: PathName | None = None,
    name: str | None = None,
    seed: int | Sequence[int] | None = None,
    episodes: int | None = None,
    set: Overrides | Sequence[Overrides] = (),
    limit: int | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    max_total_cost: float | None = None,
    shard: str | None = None,
    cluster: str | None = None,
    config: PathName | None = None,
    monitor: Monitor | None = None,
    **protocol_options: str | int | float | PathName | Sequence[str] | None,
) -> list[RunScore]:
    """Play a source, and return the scores of each run that was asked for.

    Lists for `source`, `agent`, `model`, `method`, `mode`, `seed` and `set` make an experiment, with a run
    for each combination. Running that again finishes what is unfinished, and adds what is new.

    Args:
        source: A spec file, a compiled folder, a bundled name or a `Dataset`. `SOURCE:NAME` picks one
            scenario or split. By default, it is the `source` of the `config`.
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
            Several values for one path make a run each, and so do the mappings of a list.
        limit: Play only so many episodes, spread over the scenarios and their variants.
        repeats: How often to play each episode.
        concurrency: How many tasks each run has in play at once.
        max_cost: Pause each run once it has cost so many US dollars.
        max_total_cost: Pause all runs once they have cost so many together, earlier spending included.
        shard: `I/N` plays one of N shares, which `merge` joins.
        cluster: A Dask scheduler's address, or `local:N` for N processes.
        config: A YAML file with any of these options. Keywords come first.
        monitor: Shows progress. It serves the command line, and may change.
        **protocol_options: The protocol's own options, such as `branch="all"` or `mode="ask_only"`.

    Raises:
        InputError: The source or an option cannot be used, or a logged run of the experiment had other
            settings. Nothing has been paid.
        Mismatch: An unfinished task no longer plays as it was recorded.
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
        "max_total_cost": max_total_cost,
        "shard": shard,
        "cluster": cluster,
    }
    experiment = Experiment.gather(keywords | protocol_options, config)
    monitor = monitor or Monitor()
    with run_setup.executor_at(experiment.cluster, monitor) as executor:
        grid = Grid(source, experiment, executor.workers)
        with Writer(experiment.log, create=True) as writer:
            grid.locate(writer)
            grid.share_budget()
            _play(writer, grid, executor, monitor)
            return [result for cell in grid.cells for result in score(writer, cell.config.run)]


def _play(writer: Writer, grid: Grid, executor: Executor, monitor: Monitor) -> None:
    """Start the new cells and resume the unfinished ones. If any cell is refused, nothing is written."""
    started, resumed = [], []
    for cell in grid.cells:
        if not cell.logged:
            started.append(executor.context(cell.config))
            continue
        check_plugins(writer, cell)
        if any(scheduler.unfinished(writer, cell.config.run)):
            resumed.append(executor.context(cell.config))
    if resumed:
        verify_unfinished(writer, resumed)

    resumptions = Batch()
    resumptions.events += (run_setup.resumed(context.config) for context in resumed)
    plans = (planning.plans(writer, cells, monitor) for cells in grid.by_dataset())
    writer.commit(chain(*plans, [resumptions]))

    if len(started) < len(grid.cells):
        finished = len(grid.cells) - len(started) - len(resumed)
        monitor.announce(f"Runs: {finished} finished already, {len(resumed)} to resume, {len(started)} new.")
    if started or resumed:
        scheduler.play(writer, [*resumed, *started], executor, monitor)
