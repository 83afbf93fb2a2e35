"""The results of an experiment: runs grouped into cells by their coordinates, with seeds pooled.

Only runs that differ in nothing but their seed or shard may share a cell. A mean over anything else would be
a number that no configuration scored, so that is an error which names what differs.
"""

from __future__ import annotations

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, get_args

from ...compiler.errors import InputError, suggest
from ...eventlog import Estimate, RunScore
from ...eventlog.encoding import digest, encode
from ...eventlog.errors import RunSkipped
from ...eventlog.metrics.pooling import Pooled, pool
from ...eventlog.metrics.run_score import score_run
from ...eventlog.records import FaultKind
from ...eventlog.registry import scorer_of
from ...eventlog.store.merge import RunOrigin, first_difference, origin
from ...eventlog.store.reader import Log, LogLike, Run, opened
from ...runtime.engine.run_config import logged_settings
from .formats import Row

AXES = ("source", "model", "profile", "agent", "method", "mode", "overrides", "seed", "run")

Names = str | Sequence[str]


@dataclass(frozen=True)
class _ScoredRun:
    log: Log
    run: Run
    score: RunScore

    def axes(self) -> dict[str, str | int]:
        """An agent without a model takes the model's place, so that baselines get rows of their own."""
        score = self.score
        return {
            "source": score.source,
            "model": score.model or score.agent,
            "profile": score.profile or score.model or score.agent,
            "agent": score.agent,
            "method": score.method or "default",
            "mode": score.mode or "default",
            "overrides": ", ".join(sorted(score.overrides)) or "none",
            "seed": score.seed,
            "run": score.name,
        }

    def setup(self) -> dict[str, Any]:
        """What runs must agree in to be pooled. Paths are left out, since logs come from many machines."""
        started, settings = self.run.started, logged_settings(self.run)
        return {
            "protocol": started.protocol,
            "source": started.source.rpartition(":")[2] if started.spec else self.score.source,
            **{axis: self.axes()[axis] for axis in ("agent", "method", "overrides")},
            **{name: value for name, value in settings.identity().items() if name not in ("agent", "method")},
            **{name: started.settings.get(name) for name in settings.adding_tasks},
            "seed": None,
            "spec": started.spec,
            "code or data files": started.reads,
            "prompts": started.prompts,
            "lineage": list(map(str, self.score.lineage)),
        }


def table(
    logs: LogLike | Sequence[LogLike],
    *,
    by: Names = ("model", "method"),
    metric: Names = (),
    where: Mapping[str, str | int | Sequence[str | int]] | None = None,
) -> list[Row]:
    """A flat record for each cell and metric, as `pandas.DataFrame` takes them.

    Forks and rejudged runs repeat their parent's work. They are left out with a warning, unless `by` or
    `where` has `run`.

    Args:
        logs: The path of a log, an open `Log`, or several.
        by: What tells cells apart: any of `source`, `model`, `profile`, `agent`, `method`, `mode`,
            `overrides`, `seed` and `run`.
        metric: One or several names. By default, the one that ranks each protocol's runs.
        where: Keeps only the runs with these values, as in `{"mode": "full", "seed": [0, 1]}`.

    Raises:
        InputError: A name is unknown, no run is left, or a cell's runs differ in more than their seed.
        LogError: A log cannot be read.
    """
    axes, metrics, where = _listed(by), _listed(metric), where or {}
    for axis in (*axes, *where):
        if axis not in AXES:
            raise InputError(f"Runs have no `{axis}` to group or choose them by. {suggest(axis, AXES)}")
    given = [logs] if isinstance(logs, Log | str | os.PathLike) else logs
    with ExitStack() as stack:
        readers = [stack.enter_context(opened(log)) for log in given]
        cells: dict[tuple[str | int, ...], list[_ScoredRun]] = {}
        for each in _chosen(readers, where, with_derived="run" in (*axes, *where)):
            cells.setdefault(tuple(each.axes()[axis] for axis in axes), []).append(each)
        if not cells:
            raise InputError("No run is left for the table. `driftlab score --json` shows what each run has.")
        for runs in cells.values():
            _check_poolable(runs)
        pooled = {key: pool([(each.log, each.run) for each in runs]) for key, runs in cells.items()}

    measured = {name for each in pooled.values() for name, found in each.metrics.items() if found.n}
    scorers = [scorer_of(runs[0].score.protocol) for runs in cells.values()]
    known = measured.union(*(scorer.headline for scorer in scorers))
    for name in metrics:
        if name not in known:
            raise InputError(f"These runs have no metric `{name}` to pool. {suggest(name, sorted(known))}")
    return [
        dict(zip(axes, key, strict=True)) | _record(name, pooled[key], runs)
        for (key, runs), scorer in zip(cells.items(), scorers, strict=True)
        for name in metrics or scorer.leading(measured)[:1]
    ]


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | int) else list(dict.fromkeys(values))


def _chosen(logs: Sequence[Log], where: Mapping[str, Any], *, with_derived: bool) -> Iterator[_ScoredRun]:
    wanted = {axis: set(map(str, _listed(values))) for axis, values in where.items()}
    seen: dict[RunOrigin, list[_ScoredRun]] = defaultdict(list)
    for log in logs:
        for run in log.runs():
            scored = _ScoredRun(log, run, score_run(log, run))
            if any(str(scored.axes()[axis]) not in values for axis, values in wanted.items()):
                continue
            if run.started.lineage and not with_derived:
                warning = f"`{run.name}` is left out: it was {run.started.lineage}. `--rows run` shows it."
                warnings.warn(warning, RunSkipped, stacklevel=3)
                continue
            for other in seen[origin(run)]:
                if not _are_different_shards(run, other.run):  # those may begin in the same millisecond
                    paths = f"{other.log.path} and {log.path}"
                    raise InputError(f"{paths} both hold the run `{run.name}`. Give it once.")
            seen[origin(run)].append(scored)
            yield scored


def _are_different_shards(one: Run, other: Run) -> bool:
    first, second = one.started.shard, other.started.shard
    return first is not None and second is not None and first.number != second.number


def _check_poolable(runs: Sequence[_ScoredRun]) -> None:
    first, *others = runs
    for other in others:
        difference = first_difference(first.setup(), other.setup())
        if difference:
            apart = (axis for axis in AXES if axis != "seed" and first.axes()[axis] != other.axes()[axis])
            axis = next(apart, None)
            remedy = f"Add `{axis}` to --rows or --columns, or choose with --where {axis}=VALUE."
            raise InputError(
                f"`{first.run.name}` and `{other.run.name}` would be pooled in one cell, but they differ in "
                f"the {difference[0]}. {remedy if axis else 'Give their logs one at a time.'}"
            )


def _record(metric: str, pooled: Pooled, cell: Sequence[_ScoredRun]) -> Row:
    runs = [each.score for each in cell]
    found = pooled.metrics.get(metric, Estimate())
    faults = sum((Counter(run.faults) for run in runs), Counter[str]())
    known_cost = round(sum(run.usage.known_cost for run in runs), 12)
    calls_without_cost = sum(run.usage.calls_without_cost for run in runs)
    return {
        "metric": metric,
        "value": found.value,
        "low": found.low,
        "high": found.high,
        "n": found.n,
        "runs": len(runs),
        "seeds": len({each.run.seed for each in cell}),
        "episodes_hash": digest(encode(sorted(pooled.episodes)))[:12],
        "finished": all(run.status == "finished" for run in runs),
        "unit": runs[0].coverage.unit,
        "planned": sum(run.coverage.planned for run in runs),
        "scored": sum(run.coverage.scored for run in runs),
        "errored": sum(run.coverage.errored for run in runs),
        "calls": sum(run.usage.calls for run in runs),
        "cost": None if calls_without_cost else known_cost,
        "known_cost": known_cost,
        "calls_without_cost": calls_without_cost,
        **{f"faults_{kind}": faults[kind] for kind in get_args(FaultKind)},
        "notes": "; ".join(dict.fromkeys(note.rstrip(".") for run in runs for note in run.notes)),
    }
