"""Deriving a run from another, as `fork` and `rejudge` do. Events are inherited by reference, not copied."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...compiler import BaseEpisode, InputError
from ...compiler.datasets.dataset import encode_episode
from ...compiler.language.spec_text import SpecText
from ...compiler.registry import decode_episode
from ...eventlog import RunScore, events, score
from ...eventlog.events import Data, Event, Lineage, Planned
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log, Run
from ...eventlog.store.writer import Writer
from ..engine import scheduler
from ..engine.executor import Executor
from ..engine.run_config import GIVEN_DATA, RunConfig, played_alike
from ..engine.scheduler import Monitor
from . import run_setup

UNCERTIFIED = "its rules were changed by a fork, so its episodes are not certified."
"""Logs hold this very sentence, and a fork of a fork looks for it. It cannot be reworded."""

_INHERITABLE = (
    events.Briefed,
    events.Recalled,
    events.Observed,
    events.Acted,
    events.Answered,
    events.Judged,
    events.Called,
    events.Searched,
    events.Saved,
)

TaskEvents = dict[str, list[Event[Data]]]


class Inheritance(NamedTuple):
    """The new run's version of an episode, and the parent's events that it keeps."""

    episode: BaseEpisode
    events: list[Event[Data]]


Inherit = Callable[[BaseEpisode, Event[Planned], TaskEvents], Inheritance]


def parent_run(log: Log, name: str | None) -> Run:
    runs = log.runs(name)
    if len(runs) != 1:
        raise InputError(
            f"Say which run, with --run: {', '.join(run.name for run in runs) or 'there is none'}."
        )
    return runs[0]


def derive(
    writer: Writer,
    config: RunConfig,
    lineage: Lineage,
    plans: Sequence[Event[Planned]],
    inherit: Inherit,
    executor: Executor,
    monitor: Monitor,
) -> RunScore:
    """Write the new run in one transaction, and play it."""
    run_setup.claim(writer, [config.run])
    parent = writer.run(lineage.parent)
    config = dataclasses.replace(config, same_agent=played_alike(writer, parent, config.fingerprint()))
    context = executor.context(config)
    stored = parent.started.spec
    notes = run_setup.override_notes(writer.load(stored, SpecText) if stored else None)
    notes += config.notes()
    if GIVEN_DATA in parent.started.notes:
        notes.append(GIVEN_DATA)
    if lineage.change is not None or UNCERTIFIED in parent.started.notes:
        notes.append(UNCERTIFIED)

    def batches() -> Iterator[Batch]:
        warnings: set[str] = set()
        for plan in plans:
            tasks, restarts = _inheritable(writer, plan)
            original = decode_episode(config.protocol, writer.text(plan.data.content))
            episode, kept = inherit(original, plan, tasks)
            context.protocol.tasks(episode, config.settings)  # refuses what cannot be played
            notes.extend(context.protocol.notes(episode, config.settings))
            warnings.update(context.protocol.warnings(episode, config.settings))

            batch, planned = Batch(), plan.data
            if lineage.change is not None:
                content = batch.add_text(encode_episode(episode))
                planned = replace(planned, content=content, original=planned.original or planned.content)
            batch.events.append(run_setup.event(config.run, planned, plan.episode, plan.repeat))
            for event in (*kept, *restarts):
                batch.inherited.append((config.run, plan.episode, plan.repeat, event.id))
            yield batch
        run_setup.announce_warnings(warnings, monitor)

        batch = Batch()
        source, spec = parent.started.source, parent.started.spec
        batch.events.append(run_setup.started(config, batch, source, spec, notes, lineage=lineage))
        yield batch

    writer.commit(batches())
    for line in run_setup.announcements(config):
        monitor.announce(line)
    scheduler.play(writer, [context], executor, monitor)
    return score(writer, config.run)[0]


def _inheritable(log: Log, plan: Event[Planned]) -> tuple[TaskEvents, list[Event[Data]]]:
    """What can be inherited of each task, and the restarts, which always are.

    A call that a restart superseded is among it, since later turns may have used its reply.
    """
    tasks = log.tasks(plan, *_INHERITABLE)
    restarts = list[Event[Data]](
        log.events(plan.run, events.Restarted, episode=plan.episode, repeat=plan.repeat)
    )
    if restarts:
        valid = {event.id for recorded in tasks.values() for event in recorded}
        for call in log.events(plan.run, events.Called, episode=plan.episode, repeat=plan.repeat):
            if call.id not in valid:
                tasks.setdefault(call.task, []).append(call)
    return tasks, restarts
