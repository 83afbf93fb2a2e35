"""A dry run's estimates on the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....eventlog.wording import counted
from ....runtime.commands.dry_run import RoleEstimate, RunEstimate, total
from ...formatting import cost_text
from .console import Cell, note, say_json, table

_MOST_RUNS_BY_ROLE = 4


def print_estimates(estimates: Sequence[RunEstimate], *, as_json: bool) -> None:
    expected, worst_case = total(estimates)
    if as_json:
        totals = {"total": expected, "worst_case": worst_case}
        say_json({"schema": 1, "dry_run": True, "runs": estimates, **totals})
        return
    if not estimates:
        note("Every run is finished, so there is nothing to pay.")
        return

    if len(estimates) > _MOST_RUNS_BY_ROLE:
        rows = [_row(run.name, "all", run) for run in estimates]
    else:
        rows = [row for run in estimates for row in _rows_by_role(run)]
    if len(estimates) > 1:
        everything = f"all {len(estimates)} runs"
        rows += [[], _row(everything, "all", expected), _row(everything, "worst case", worst_case)]
    table(("run", "role", "calls", "input tokens", "cached", "output tokens", "cost"), rows)

    search_count = sum(run.searches for run in estimates)
    searches = f" It would make {counted(search_count, 'search', 'searches')}." if search_count else ""
    note(f"Estimated from a stub agent's run of {_sample_text(estimates[0])}.{searches}")
    note("Reasoning and invalid replies add to this.")
    note("At worst a model loops in every task, fills any `max_tokens` and has no cache. See --max-cost.")
    for name in dict.fromkeys(name for run in estimates for name in run.left_out):
        note(f"The plug-in {name} was not run, so what it adds is left out. --run-plugins runs it.")


def _rows_by_role(run: RunEstimate) -> Iterator[list[Cell]]:
    for role, use in run.by_role.items():
        yield _row(run.name, role, use)
    if len(run.by_role) != 1:
        yield _row(run.name, "all", run)
    if run.calls:
        yield _row(run.name, "worst case", run.worst_case)


def _row(run: str, role: str, use: RoleEstimate) -> list[Cell]:
    calls, read, written = (f"{count:,}" for count in (use.calls, use.input_tokens, use.output_tokens))
    cached = f"{use.cached_input_tokens / (use.input_tokens or 1):.0%}"
    return [run, role, calls, read, cached, written, cost_text(use.cost)]


def _sample_text(run: RunEstimate) -> str:
    if run.sampled > run.episodes:  # a shard, or a run that is nearly finished
        return f"{run.sampled} episodes, scaled to the {run.episodes} to be played"
    return f"{run.sampled} of {run.episodes} episodes"
