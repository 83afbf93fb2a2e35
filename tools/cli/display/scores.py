"""Scores on the terminal."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ....eventlog import Estimate, RunScore
from ....eventlog.metrics.run_score import Scores
from ....eventlog.registry import scorer_of
from ....eventlog.wording import counted
from ...formatting import estimate_text, faults_text, spending_text
from .console import Cell, heading, note, say, say_json, table

_ERRORS_SHOWN = 3
_MOST_RUNS_AS_COLUMNS = 4
_METRICS_A_TABLE = 2


def print_scores(
    results: Sequence[RunScore], *, as_json: bool, by: Sequence[str] = (), brief: bool = False
) -> None:
    """A table a protocol, then the breakdowns in `by`, then what needs attention."""
    if as_json:
        say_json({"schema": 1, "runs": [result.as_dict() for result in results]})
    else:
        by_protocol = defaultdict(list)
        for result in results:
            by_protocol[result.protocol].append(result)
        for index, (protocol, runs) in enumerate(by_protocol.items()):
            if index:
                say()
            if len(runs) > _MOST_RUNS_AS_COLUMNS:
                _a_row_each(runs, brief)
                continue
            floor = ["floor"] if any(run.floors for run in runs) else []
            table([protocol, *(run.name for run in runs), *floor], _overview(runs, brief))
        for result in results:
            usual = scorer_of(result.protocol).default_breakdown or ""
            is_one_of_few = len(by_protocol[result.protocol]) <= _MOST_RUNS_AS_COLUMNS
            for kind in by or ([usual] if is_one_of_few and len(result.by.get(usual, {})) > 1 else ()):
                _breakdown(result, kind)
    _notes(results)
    for result in results:
        _remarks(result)
        if result.stopped and (brief or not as_json):  # to a reader of a log's JSON, it is no news
            note(f"{result.name} stopped: {result.stopped.rstrip('.')}.")


def _floor_text(runs: Sequence[RunScore], metric: str) -> str:
    """Runs on different tasks have different floors, which are then given as a range."""
    floors = sorted(run.floors[metric] for run in runs if metric in run.floors)
    ends = (estimate_text(Estimate(floor)) for floor in floors[:1] + floors[-1:])
    return " to ".join(dict.fromkeys(ends))


def _metric_rows(runs: Sequence[RunScore], brief: bool) -> Iterator[list[Cell]]:
    scorer = scorer_of(runs[0].protocol)
    shown = list(scorer.leading({name for run in runs for name in run.measured()}))
    if not brief:
        shown += dict.fromkeys(name for run in runs for name in run.metrics if name not in scorer.headline)
    for metric in shown:
        floor = _floor_text(runs, metric)
        yield [metric, *(estimate_text(run.metrics.get(metric)) for run in runs), *filter(None, [floor])]


def _overview(runs: Sequence[RunScore], brief: bool) -> Iterator[list[Cell]]:
    yield from _metric_rows(runs, brief)
    yield []
    yield ["status", *(run.status for run in runs)]
    yield [f"{runs[0].coverage.unit} scored", *(f"{r.coverage.scored} of {r.coverage.planned}" for r in runs)]
    if any(run.coverage.errored for run in runs):
        yield ["errored", *(str(run.coverage.errored) for run in runs)]
    if brief:
        yield ["faults", *(faults_text(run.faults) for run in runs)]
    else:
        for kind in sorted({kind for run in runs for kind in run.faults}):
            yield [f"faults: {kind}", *(f"{run.faults.get(kind, 0):,}" for run in runs)]
    if any(run.recovered_calls for run in runs):
        yield ["recovered calls", *(f"{run.recovered_calls:,}" for run in runs)]
    if any(run.usage.calls for run in runs):
        yield ["calls", *(f"{run.usage.calls:,}" for run in runs)]
        for bucket in ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens"):
            counts = [getattr(run.usage, bucket) for run in runs]
            if any(count != 0 for count in counts):
                yield [bucket.replace("_", " "), *("unknown" if n is None else f"{n:,}" for n in counts)]
        if any(run.usage.cached_input_tokens or run.usage.cache_write_tokens for run in runs):
            yield ["input from cache", *(f"{run.usage.cached_share or 0:.0%}" for run in runs)]
        yield ["cost", *(spending_text(run.usage) for run in runs)]


def _a_row_each(runs: Sequence[RunScore], brief: bool) -> None:
    """Many runs do not fit as columns. Each gets a row, in tables of a few columns."""
    protocol = runs[0].protocol
    metrics = list(_metric_rows(runs, brief))
    if brief:
        metrics = metrics[:_METRICS_A_TABLE]
    names = [run.name for run in runs]
    if any(run.floors for run in runs):
        names.append("floor")
    for start in range(0, len(metrics), _METRICS_A_TABLE):
        columns = [[protocol, *names], *metrics[start : start + _METRICS_A_TABLE]]
        header, *rows = zip_longest(*columns, fillvalue="")
        table(list(map(str, header)), rows)
        say()

    def progress(run: RunScore) -> list[Cell]:
        scored = f"{run.coverage.scored} of {run.coverage.planned}"
        if run.coverage.errored:
            scored += f", {run.coverage.errored} errored"
        return [run.name, run.status, scored, faults_text(run.faults), spending_text(run.usage)]

    table([protocol, "status", f"{runs[0].coverage.unit} scored", "faults", "cost"], map(progress, runs))


def _breakdown(result: RunScore, kind: str) -> None:
    groups: dict[str, Scores] = result.by.get(kind, {})
    if not groups:
        known = ", ".join(name for name, each in result.by.items() if each) or "none yet"
        note(f"{result.name} has no breakdown by {kind}. It has: {known}.")
        return
    present = dict.fromkeys(metric for g in groups.values() for metric in g.metrics if metric in g.measured())
    metrics = [metric for metric in scorer_of(result.protocol).headline if metric in present] or list(present)
    heading(f"\n{result.name}, by {kind}")
    rows = {name: [estimate_text(g.metrics.get(metric)) for metric in metrics] for name, g in groups.items()}
    if faults := result.faults_by.get(kind):
        with_faults = ([name, *cells, faults_text(faults.get(name, {}))] for name, cells in rows.items())
        table(["", *metrics, "faults"], with_faults)
    else:
        table(["", *metrics], ([name, *cells] for name, cells in rows.items()))
        say(f"Faults in the whole run, besides wrong decisions: {faults_text(result.faults)}")


def _notes(results: Sequence[RunScore]) -> None:
    """A note that many runs share is printed once."""
    for remark in dict.fromkeys(remark for result in results for remark in result.notes):
        names = [result.name for result in results if remark in result.notes]
        if len(names) == len(results) > _MOST_RUNS_AS_COLUMNS:
            names = ["Every run"]
        elif len(results) > _MOST_RUNS_AS_COLUMNS:
            names = [", ".join(names)]
        for name in names:
            note(f"{name}: {remark}")


def _remarks(result: RunScore) -> None:
    if result.lineage:
        note(f"{result.name} was {', which was '.join(map(str, result.lineage))}.")
    distinct = list({error.message: error for error in reversed(result.errors)}.values())[::-1]
    for error in distinct[:_ERRORS_SHOWN]:
        note(f"{result.name}: error in {error.episode} at {error.place}:")
        note(textwrap.indent(error.message, "  "))
    shown = len(distinct[:_ERRORS_SHOWN])
    if len(result.errors) > shown:
        note(f"{result.name}: {counted(len(result.errors) - shown, 'more error')}; --json lists them all.")
