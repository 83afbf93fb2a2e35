"""Logs built straight from judgements, for testing the folds over them."""

from driftlab.eventlog import Event, events, score
from driftlab.eventlog.store.batch import Batch
from driftlab.eventlog.store.writer import Writer


def add_run(path, name, protocol, judgements, scenarios=None):
    """Add a run with one task an episode."""
    batch = Batch([Event(name, "", 0, "", "", 0, events.Started(protocol, "test", name, name, {}, "", {}))])
    for index, judgement in enumerate(judgements):
        planned = events.Planned(
            scenarios[index] if scenarios else "s", {}, f"content {index}", ("main",), index
        )
        batch.events.append(Event(name, f"e{index}", 0, "", "", 0, planned))
        batch.events.append(Event(name, f"e{index}", 0, "main", "end", 0, events.Judged(judgement)))
    with Writer(path, create=True) as writer:
        writer.commit([batch])


def scored(folder, protocol, judgements, scenarios=None):
    add_run(folder / "log.db", "run", protocol, judgements, scenarios)
    return score(folder / "log.db")[0]
