"""The results of an experiment: a record for each cell and metric, with seeds pooled."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, get_args

from ...compiler.errors import InputError, suggest
from ...eventlog import Estimate, RunScore
from ...eventlog.encoding import digest, encode
from ...eventlog.errors import RunSkipped
from ...eventlog.metrics.aggregate import WHOLE_RUN, RunPlans
from ...eventlog.metrics.run_score import score_runs
from ...eventlog.records import FaultKind
from ...eventlog.registry import scorer_of
from ...eventlog.store.merge import RunOrigin, origin
from ...eventlog.store.reader import Log, LogLike, Run, opened
from .. import cells
from .formats import Row

Names = str | Sequence[str]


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
    axes, metrics = _listed(by), _listed(metric)
    wanted = {axis: list(map(str, _listed(values))) for axis, values in (where or {}).items()}
    cells.check_axes([*axes, *wanted])
    given = [logs] if isinstance(logs, Log | str | os.PathLike) else logs
    with ExitStack() as stack:
        readers = [stack.enter_context(opened(log)) for log in given]
        grouped: dict[tuple[str | int, ...], list[RunPlans]] = defaultdict(list)
        for each in _chosen(readers, wanted, with_derived="run" in (*axes, *wanted)):
            own = cells.axes(each.log, each.run)
            grouped[tuple(own[axis] for axis in axes)].append(each)
        if not grouped:
            raise InputError("No run is left for the table. `driftlab score --json` shows what each run has.")
        for runs in grouped.values():
            cells.check_poolable(runs, "Add `{0}` to --rows or --columns, or choose with --where {0}=VALUE.")
        scores = {key: score_runs(runs, selection=WHOLE_RUN) for key, runs in grouped.items()}

    measured = {name for score in scores.values() for name in score.measured()}
    known = measured.union(*(scorer_of(score.protocol).headline for score in scores.values()))
    for name in metrics:
        if name not in known:
            raise InputError(f"These runs have no metric `{name}` to pool. {suggest(name, sorted(known))}")
    return [
        dict(zip(axes, key, strict=True)) | _record(name, score, grouped[key])
        for key, score in scores.items()
        for name in metrics or scorer_of(score.protocol).leading(measured)[:1]
    ]


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | int) else list(dict.fromkeys(values))


def _chosen(logs: Sequence[Log], where: cells.Conditions, *, with_derived: bool) -> Iterator[RunPlans]:
    seen: dict[RunOrigin, list[tuple[Log, Run]]] = defaultdict(list)
    for log in logs:
        for run in (run for run in log.runs() if cells.matches(log, run, where)):
            if run.started.lineage and not with_derived:
                warning = f"`{run.name}` is left out: it was {run.started.lineage}. `--rows run` shows it."
                warnings.warn(warning, RunSkipped, stacklevel=3)
                continue
            for other_log, other in seen[origin(run)]:
                if not cells.are_different_shards(run, other):  # those may begin in the same millisecond
                    paths = f"{other_log.path} and {log.path}"
                    raise InputError(f"{paths} both hold the run `{run.name}`. Give it once.")
            seen[origin(run)].append((log, run))
            yield RunPlans.whole(log, run)


def _record(metric: str, score: RunScore, runs: Sequence[RunPlans]) -> Row:
    found, notes = score.metrics.get(metric, Estimate()), list(score.notes)
    plans = [plan.data for each in runs for plan in each.plans]
    if scorer_of(score.protocol).has_branches and any(len(plan.tasks) > 1 for plan in plans):
        notes.append("scores are the first branch's, while coverage, cost and faults are those of all")
    return {
        "metric": metric,
        "value": found.value,
        "low": found.low,
        "high": found.high,
        "n": found.n,
        "runs": len(runs),
        "seeds": len({each.run.seed for each in runs}),
        "episodes_hash": digest(encode(sorted({plan.pairing for plan in plans})))[:12],
        "finished": score.status == "finished",
        **{name: getattr(score.coverage, name) for name in ("unit", "planned", "scored", "errored")},
        **{
            name: getattr(score.usage, name) for name in ("calls", "cost", "known_cost", "calls_without_cost")
        },
        **{f"faults_{kind}": score.faults.get(kind, 0) for kind in get_args(FaultKind)},
        "notes": "; ".join(note.rstrip(".") for note in notes),
    }
