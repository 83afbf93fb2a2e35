"""`run`: from sources and options to runs in a log, played."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from ...compiler.language.spec_text import Overrides
from ...eventlog import RunScore, score
from ...eventlog.store.batch import Batch
from ...eventlog.store.writer import Writer
from ..config.options import Options, documented
from ..engine import scheduler
from ..engine.executor import Executor
from ..engine.scheduler import Monitor
from . import run_setup
from .grid import Grid, Sources, check_files, plans
from .resume import verify_unfinished
from .run_setup import AgentName, MethodName, PathName


@documented
def run(
    source: Sources = None,
    log: PathName | None = None,
    *,
    agent: AgentName | Sequence[AgentName] = (),
    model: PathName | Sequence[PathName] = (),
    agent_command: str | Sequence[str] | None = None,
    agent_timeout: float | None = None,
    stateless: bool | None = None,
    sandbox: str | None = None,
    allow_path: PathName | Sequence[PathName] = (),
    allow_env: str | Sequence[str] = (),
    allow_network: bool | None = None,
    extra_model: PathName | Sequence[PathName] = (),
    method: MethodName | Sequence[MethodName] | None = None,
    agent_args: Mapping[str, Any] | None = None,
    method_args: Mapping[str, Any] | None = None,
    judge: PathName | None = None,
    responder: PathName | None = None,
    prompts: PathName | None = None,
    name: str | None = None,
    seed: int | str | Sequence[int | str] | None = None,
    episodes: int | None = None,
    set: Overrides | Sequence[Overrides] = (),
    limit: int | None = None,
    repeats: int | None = None,
    until: str | float | None = None,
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
        config: A YAML file with any of these options. Keywords come first.
        monitor: Shows progress. It serves the command line, and may change.
        **protocol_options: The protocol's own options, such as `branch="all"` or `mode="ask_only"`.

    Raises:
        InputError: The source or an option cannot be used, or a logged run of the experiment had other
            settings. Nothing has been paid.
        Mismatch: An unfinished task no longer plays as it was recorded.
        LogError: The log cannot be written.
    """
    options = Options.of_call(locals(), "source")
    monitor = monitor or Monitor()
    with run_setup.executor_at(options.cluster, monitor) as executor:
        grid = Grid(source, options, executor.workers)
        with Writer(options.log, create=True) as writer:
            grid.locate(writer)
            grid.set_caps()
            _play(writer, grid, executor, monitor)
            return [result for cell in grid.cells for result in score(writer, cell.config.run)]


def _play(writer: Writer, grid: Grid, executor: Executor, monitor: Monitor) -> None:
    """Start the new cells and resume the unfinished ones. If any cell is refused, nothing is written."""
    started, resumed = [], []
    for cell in grid.cells:
        if not cell.logged:
            started.append(executor.context(cell.config))
            continue
        check_files(writer, cell)
        if not cell.stays_settled and any(scheduler.unfinished(writer, cell.config.run)):
            resumed.append(executor.context(cell.config))
    if resumed:
        verify_unfinished(writer, resumed)

    resumptions = Batch()
    resumptions.events += (run_setup.resumed(context.config) for context in resumed)
    planned = (plans(writer, cells) for cells in grid.by_dataset())
    writer.commit(chain(*planned, [resumptions], run_setup.checking_rules(writer, [*resumed, *started])))

    if len(started) < len(grid.cells):
        finished = len(grid.cells) - len(started) - len(resumed)
        monitor.announce(f"Runs: {finished} finished already, {len(resumed)} to resume, {len(started)} new.")
    if started or resumed:
        scheduler.play(writer, [*resumed, *started], executor, monitor)
