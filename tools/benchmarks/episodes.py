"""The built-in model agent on bundled episodes, which the mock plays with probes, lookups and actions."""

from __future__ import annotations

from dataclasses import dataclass

from .bench import DRIFTLAB, Bench, Cost

_CONNECTIONS = 64


@dataclass(frozen=True)
class Workload:
    """`to_compile` and `to_run` are further arguments of those commands."""

    name: str
    source: str
    to_compile: tuple[object, ...] = ()
    to_run: tuple[object, ...] = ()


EXPLORE = Workload("Explore", "adaexplore:test")
SERVE = Workload("Serve", "retail_l2", to_run=("--method", "rag"))


def cost(bench: Bench, workload: Workload) -> Cost:
    """What `run` costs. The episodes are compiled beforehand, and the log is named after the workload."""
    dataset = bench.folder / workload.name
    bench.measure(*DRIFTLAB, "compile", workload.source, "-o", dataset, *workload.to_compile)
    model, log = bench.profile("bundled", _CONNECTIONS), dataset.with_suffix(".db")
    return bench.measure(*DRIFTLAB, "run", dataset, "--model", model, "--log", log, *workload.to_run)
