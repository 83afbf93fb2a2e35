"""`resume`: going on with runs, from the log alone.

There are no checkpoints. The log holds each run's episodes, settings and prompts, and every reply that was
paid for, and that is enough:

1. A task with a judgement is finished, and is only read.
2. Every other task plays again from its start. Its calls are answered from the log, so the agent and the
   method regain their state for free.
3. Where the recording ends, calls go live, and play goes on as if it had never stopped.

Step 2 assumes that the code asks the same as it did. If a plug-in or a template was edited, it may not, and
the old replies would be of no use. So all unfinished tasks are first *verified*: played against the log with
no way to write or to call. Only if none differs does any of them go live.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...compiler.encoding import decode_episode
from ...compiler.errors import InputError
from ...eventlog import RunScore, score
from ...eventlog.events import Called, Data, Event, Judged, Observed, Planned, Restarted
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log, Run
from ...eventlog.store.writer import Writer
from ..config import plugins
from ..config.model_profile import load_profile
from ..config.options import Options, documented
from ..config.settings import LIMITS, UNSEALING
from ..core.protocol import protocol_named
from ..engine import scheduler
from ..engine.recorder import Recorder
from ..engine.recording import Recording
from ..engine.run_config import RunConfig
from ..engine.runner import EpisodeRunner, RunContext
from ..engine.scheduler import Monitor
from . import run_setup
from .run_setup import AgentName, MethodName, PathName


class Mismatch(Exception):
    """An unfinished task no longer plays as it was recorded. No call was made, and nothing was written."""


@documented
def resume(
    log: PathName,
    run: str | None = None,
    *,
    restart_unfinished: bool = False,
    score_crashes: bool = False,
    agent: AgentName | Sequence[AgentName] = (),
    method: MethodName | None = None,
    model: PathName | Sequence[PathName] = (),
    extra_model: PathName | Sequence[PathName] = (),
    agent_timeout: float | None = None,
    sandbox: str | None = None,
    allow_path: PathName | Sequence[PathName] = (),
    allow_env: str | Sequence[str] = (),
    allow_network: bool | None = None,
    judge: PathName | None = None,
    responder: PathName | None = None,
    until: str | float | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    max_total_cost: float | None = None,
    cluster: str | None = None,
    monitor: Monitor | None = None,
    **protocol_options: str | Sequence[str] | None,
) -> list[RunScore]:
    """Finish runs that stopped, retry what errored, and return their scores. No logged call is made again.

    Args:
        log: The log that holds the runs.
        run: One run's name. By default, all. Those that `until` watches with it resume too.
        restart_unfinished: Play unfinished tasks again from their start, whatever was recorded of them.
        score_crashes: Count a task in which the agent crashes again as lost, and not as an error.
        agent: Where the same plug-in is now. A class must be passed again in each new process.
        method: The same for the learning method.
        model: A profile that says anew how the same model is reached: its endpoint, key and limits.
        extra_model: The same for extra models, which are matched by their files' names.
        judge: The same for the judge.
        responder: The same for the responder.
        max_total_cost: The cap on these runs together, with those that they shared a budget with.
        monitor: Shows progress. It serves the command line, and may change.
        **protocol_options: Those that add tasks to each episode, such as `branch="all"`.

    Raises:
        Mismatch: An unfinished task no longer plays as it was recorded.
        InputError: An option cannot be used, or a plug-in cannot be found.
        LogError: The log cannot be written.
    """
    options = Options.of_call(locals(), "log")
    if fixed := [name for name in protocol_options if name in Options.model_fields]:
        raise InputError(f"`{fixed[0]}` cannot change when a run resumes. Fork it, or start another.")
    monitor = monitor or Monitor()
    with Writer(log) as writer, run_setup.executor_at(options.cluster, monitor) as executor:
        runs = writer.runs(run)
        if not runs:
            raise InputError(f"{log}: holds no run: it was stopped before one began. Start it again.")
        together = runs[0].settings.get("until_runs")
        if run is not None and together and options.until is None and not runs[0].is_settled:
            runs = [each for each in writer.runs() if each.settings.get("until_runs") == together]
        batch, contexts = Batch(), []
        for logged, config in zip(runs, _updated(writer, runs, options, score_crashes), strict=True):
            added = list(_added_tasks(writer, config, options))
            is_done = logged.is_settled or not any(scheduler.unfinished(writer, config.run))
            if is_done and not added and not (logged.is_settled and options.until):
                continue
            _check_data_files(writer, config)
            for line in run_setup.announcements(config):
                monitor.announce(line)
            contexts.append(executor.context(config))
            batch.events += [*added, run_setup.resumed(config)]
            if restart_unfinished:
                batch.events += _restarts(writer, config.run)
        if contexts:
            if not restart_unfinished:
                verify_unfinished(writer, contexts)
            writer.commit(chain([batch], run_setup.checking_rules(writer, contexts)))
            scheduler.play(writer, contexts, executor, monitor)
        return [result for each in runs for result in score(writer, each.name)]


def _check_data_files(log: Log, config: RunConfig) -> None:
    """Code may have been mended, which verification watches over. Data would change the scores unnoticed."""
    paths = filter(None, (getattr(config.settings, name) for name in config.settings.files))
    for path in (path for path in paths if Path(path).name in run_setup.changed_files(log, config)):
        raise InputError(f"{path}: has changed since `{config.run}` last played. Undo that, or start anew.")


def _updated(log: Log, runs: Sequence[Run], options: Options, score_crashes: bool) -> list[RunConfig]:
    """The logged runs, with each option applied to those that it is meant for."""
    configs = [RunConfig.read(log, each) for each in runs]
    limits = options.model_dump(include={*LIMITS, *UNSEALING}, exclude_unset=True)
    limits["score_crashes"] = score_crashes
    if options.max_total_cost is not None:
        sharing = {name for config in configs for name in (config.run, *config.settings.budget_runs)}
        limits |= {"max_total_cost": options.max_total_cost, "budget_runs": sorted(sharing)}
    changes: dict[str, dict[str, Any]] = {
        config.run: limits | _own_options(config, options) for config in configs
    }
    for config, name in product(configs, limits.keys() & {"allow_path", "allow_env"}):
        changes[config.run][name] = list(dict.fromkeys([*getattr(config.settings, name), *limits[name]]))
    watched = [each.name for each in runs if options.until and not each.started.lineage]
    for name in watched:
        changes[name] |= options.stopping(watched)

    profiles = {
        "model": options.model,
        "judge": [options.judge] * (options.judge != "literal"),
        "responder": [options.responder],
    }
    for role, paths in profiles.items():
        for path in filter(None, paths):
            profile = load_profile(path)
            logged = [getattr(config.settings, role) for config in configs]
            differences = run_setup.profile_differences(logged, profile, role, path)
            for config, difference in zip(configs, differences, strict=True):
                if not difference:
                    changes[config.run][role] = profile

    for path, (name, profile) in zip(options.extra_model, options.extra_models().items(), strict=True):
        logged = [config.settings.extra_models.get(name) for config in configs]
        differences = run_setup.profile_differences(logged, profile, "extra model", path)
        for config, difference in zip(configs, differences, strict=True):
            if not difference:
                extras = changes[config.run].setdefault("extra_models", dict(config.settings.extra_models))
                extras[name] = profile

    for kind, names in {"agent": options.agent, "method": options.method}.items():
        for name in names:
            for config in _runs_with(configs, kind, name):
                changes[config.run][kind] = name

    return [dataclasses.replace(each, settings=each.settings.changed(changes[each.run])) for each in configs]


def _own_options(config: RunConfig, options: Options) -> dict[str, Any]:
    for name in options.model_extra or ():
        if name not in config.settings.adding_tasks:
            raise InputError(
                f"`{name}` cannot change when `{config.run}` resumes. Fork it, or start another."
            )
    return options.model_extra or {}


def _runs_with(configs: list[RunConfig], kind: str, name: str) -> list[RunConfig]:
    """The runs whose agent or method is the one that is now called `name`."""
    logged = {config.run: getattr(config.settings, kind) or "" for config in configs}
    if name in logged.values():
        return [config for config in configs if logged[config.run] == name]
    label = plugins.label(name)
    alike = [config for config in configs if plugins.label(logged[config.run]) == label]
    if not alike:
        raise InputError(f"No run here has the {kind} `{label}`. Use `driftlab fork` for that.")
    if len({logged[config.run] for config in alike}) > 1:
        runs = ", ".join(config.run for config in alike)
        raise InputError(f"The runs {runs} have different {kind}s called `{label}`. Say which, with --run.")
    return alike


def _added_tasks(log: Log, config: RunConfig, options: Options) -> Iterator[Event[Data]]:
    """A new plan for each episode to which the protocol's options add tasks."""
    if not options.model_extra:
        return
    if log.run(config.run).started.lineage:
        name = next(iter(options.model_extra))
        raise InputError(
            f"`{config.run}` cannot get another {name}, since it is a fork. Add it to its parent."
        )
    protocol = protocol_named(config.protocol)
    for plan in log.plan(config.run):
        episode = decode_episode(config.protocol, log.text(plan.data.content))
        tasks = tuple(protocol.more_tasks(episode, config.settings, plan.data.tasks))
        if tasks != plan.data.tasks:
            yield run_setup.event(config.run, replace(plan.data, tasks=tasks), plan.episode, plan.repeat)


def _restarts(log: Log, run: str) -> Iterator[Event[Data]]:
    for plan in scheduler.unfinished(log, run):
        for task, events in log.tasks(plan, Observed, Called, Judged).items():
            if not any(isinstance(event.data, Judged) for event in events):
                yield run_setup.event(run, Restarted(), plan.episode, plan.repeat, task)


def verify_unfinished(log: Log, contexts: Sequence[RunContext]) -> None:
    """Play every unfinished task as far as it is recorded, before any of them goes live."""
    differences = []

    async def verify_episode(context: RunContext, plan: Event[Planned]) -> None:
        recording = Recording.read(log, context.config.run, plan)
        if not differences and any(event.task for event in recording.events):
            runner = EpisodeRunner(context, Recorder(recording, None, context.redactor))
            await runner.play_all()
            differences.extend(f"{recording.run}, {plan.episode}, {each}" for each in runner.differences)

    async def verify() -> None:
        for context in contexts:
            await scheduler.play_run(log, context, verify_episode)

    scheduler.supervise(verify, [context.state for context in contexts], Monitor())
    if differences:
        lines = ["An unfinished task no longer matches its recording, so no call was made.", min(differences)]
        lines.append(
            "Undo the change, or add --restart-unfinished to play unfinished tasks again from their start."
        )
        raise Mismatch("\n".join(lines))
