"""The two figures of ServeLearnBench's leaderboard, for a run that played its published tasks.

Avg. H is the plain mean over the nine scenarios, and Avg. F over the six that have Fully Specified tasks.
That is how `hidden` and `fully_specified` are computed, so it is left only to tell whether a run qualifies.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..metrics.scorer import RunSummary

_BENCHMARK = "ServeLearnBench"
_SCENARIOS = [f"{domain}_l{tier}" for domain in ("retail", "banking", "pitch") for tier in (1, 2, 3)]


def leaderboard_summary(
    labels: Mapping[str, Mapping[str, str]], values: Mapping[str, float], whole: bool
) -> RunSummary:
    """The arguments are those of `Scorer.summary`."""
    published = [name for name in labels if labels[name].get("benchmark") == _BENCHMARK]
    if not published:
        if any(name.rpartition(".")[2] in _SCENARIOS for name in labels):
            return _note(
                f"these are not {_BENCHMARK}'s published tasks, so they are not for its leaderboard."
            )
        return RunSummary()
    if doubtful := [name for name in published if labels[name].get("files") != "whole"]:
        names = ", ".join(doubtful)
        return _note(f"the import of {names} is not known to be whole, so it is not for the leaderboard.")
    opening = f"its scenarios' files match {_BENCHMARK}'s published ones."
    lacking = [name for name in _SCENARIOS if name not in published]
    if lacking:
        return _note(f"{opening} Its Avg. H and Avg. F also need {', '.join(lacking)}.")
    if not whole or not {"hidden", "fully_specified"} <= values.keys():
        return _note(f"{opening} Its Avg. H and Avg. F need a score for every test task.")
    hidden, specified = values["hidden"], values["fully_specified"]
    figures = f"Avg. H {100 * hidden:.1f}, Avg. F {100 * specified:.1f}."
    return RunSummary({"avg_h": hidden, "avg_f": specified}, (f"{opening} {figures}",))


def _note(text: str) -> RunSummary:
    return RunSummary(notes=(text,))
