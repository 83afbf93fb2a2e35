"""The cells of an experiment: which runs are pooled, and how to choose them by their axes.

Only runs that differ in nothing but their seed or shard may share a cell. A mean over anything else would be
a number that no configuration scored, so that is an error which names what differs.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..compiler.errors import InputError, suggest
from ..eventlog.metrics.aggregate import RunPlans
from ..eventlog.metrics.compare import Side
from ..eventlog.metrics.coordinates import coordinates
from ..eventlog.metrics.run_score import lineage
from ..eventlog.store.merge import first_difference
from ..eventlog.store.reader import Log, Run

AXES = ("source", "model", "profile", "agent", "method", "mode", "overrides", "seed", "run")

Conditions = Mapping[str, Sequence[str]]
"""The values that some axes may have."""


def axes(log: Log, run: Run) -> dict[str, str | int]:
    """An agent without a model takes the model's place, so that baselines get rows of their own."""
    own, agent = coordinates(log, run), run.started.agent
    return {
        "source": own.source,
        "model": own.model or agent,
        "profile": own.profile or own.model or agent,
        "agent": agent,
        "method": own.method or "default",
        "mode": own.mode or "default",
        "overrides": ", ".join(sorted(own.overrides)) or "none",
        "seed": own.seed,
        "run": run.name,
    }


def setup(log: Log, run: Run) -> dict[str, Any]:
    """What runs must agree in to be pooled. Paths are left out, since logs come from many machines."""
    from ..runtime.engine.run_config import logged_settings  # slow to import, and one run needs no pooling

    started, settings, own = run.started, logged_settings(run), axes(log, run)
    return {
        "protocol": started.protocol,
        "source": started.source.rpartition(":")[2] if started.spec else own["source"],
        **{axis: own[axis] for axis in ("agent", "method", "overrides")},
        **{name: value for name, value in settings.identity().items() if name not in ("agent", "method")},
        **{name: started.settings.get(name) for name in settings.adding_tasks},
        "seed": None,
        "spec": started.spec,
        "code or data files": started.reads,
        "prompts": started.prompts,
        "lineage": list(map(str, lineage(log, run))),
    }


def are_different_shards(one: Run, other: Run) -> bool:
    first, second = one.started.shard, other.started.shard
    return first is not None and second is not None and first.number != second.number


def check_poolable(runs: Sequence[RunPlans], remedy: str) -> None:
    """`remedy` is formatted with the axis that tells two of them apart."""
    (log, run, _), *others = runs
    for other in others:
        if difference := first_difference(setup(log, run), setup(other.log, other.run)):
            ours, theirs = axes(log, run), axes(other.log, other.run)
            axis = next((axis for axis in AXES if axis != "seed" and ours[axis] != theirs[axis]), None)
            raise InputError(
                f"`{run.name}` and `{other.run.name}` would be pooled in one cell, but they differ in "
                f"the {difference[0]}. {remedy.format(axis) if axis else 'Give their logs one at a time.'}"
            )


def check_axes(names: Iterable[str]) -> None:
    for axis in names:
        if axis not in AXES:
            raise InputError(f"Runs have no `{axis}` to group or choose them by. {suggest(axis, AXES)}")


def conditions(written: Iterable[str]) -> Conditions:
    """Each is `AXIS=VALUE`, or several with commas between. A value may hold commas too."""
    found = defaultdict(list)
    for condition in (part for each in written for part in re.split(f",(?=(?:{'|'.join(AXES)})=)", each)):
        axis, is_pair, value = condition.partition("=")
        if not is_pair:
            raise InputError(f"--where: write AXIS=VALUE, not `{condition}`.")
        found[axis.strip()].append(value)
    check_axes(found)
    return found


def matches(log: Log, run: Run, wanted: Conditions) -> bool:
    own = axes(log, run)
    return all(str(own[axis]) in values for axis, values in wanted.items())


def is_chosen(log: Log, run: Run, wanted: Conditions) -> bool:
    """A fork or a rejudged run repeats its parent's work, so it counts only by name."""
    return matches(log, run, wanted) and ("run" in wanted or not run.started.lineage)


def side(log: Log, name: str, where: Sequence[str] = ()) -> Side:
    """The run of this name, or else the cell that it chooses, such as `model=a`."""
    if name in log.names() or "=" not in name:
        return Side.named(log, name)
    wanted, runs = {**conditions(where), **conditions([name])}, log.runs()
    chosen = [RunPlans.whole(log, run) for run in runs if is_chosen(log, run, wanted)]
    if not chosen:
        known = ", ".join(dict.fromkeys(f"{axis}={axes(log, run)[axis]}" for axis in wanted for run in runs))
        raise InputError(f"{log.path} has no run with {' and '.join((name, *where))}. It has {known}.")
    check_poolable(chosen, "Choose with --where {0}=VALUE.")
    return Side(name, chosen)
