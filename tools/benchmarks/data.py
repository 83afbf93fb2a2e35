"""Ten times the rows in the file of the bundled `claims_desk`, compiled and then played by `oracle`."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from random import Random

from ...specs import FOLDER
from .bench import DRIFTLAB, Bench, Cost, Measurement

_CATEGORIES = ("Meals & Ent.", "Travel", "Lodging", "Supplies")


def rows(bench: Bench, count: int = 10_000) -> Iterator[Measurement]:
    few, many = (_costs(bench, each) for each in (count, 10 * count))
    for step in few:
        measure, against = f"{step}, a file of {10 * count:,} rows", f"{count:,} rows"
        small, large = few[step], many[step]
        yield Measurement(f"CPU to {measure}", "s", large.cpu_seconds, against, small.cpu_seconds, 10)
        yield Measurement(
            f"memory to {measure}", "MB", large.peak_megabytes, against, small.peak_megabytes, 10
        )


def _costs(bench: Bench, count: int) -> dict[str, Cost]:
    folder, rng = shutil.copytree(FOLDER / "claims", bench.folder / f"claims_{count}"), Random(0)
    with (folder / "claims.csv").open("w", encoding="utf-8") as file:
        file.write("Claim No,Employee,Category,Amount (USD),Date of expense,Receipt\n")
        for n in range(count):
            day = date(2026, 4, 30) - timedelta(rng.randrange(100))
            amount = f"{rng.uniform(5, 2000):.2f}"
            file.write(f"C-{n},Employee {n % 977},{rng.choice(_CATEGORIES)},{amount},{day},RC{n}\n")
    dataset, log = folder / "compiled", folder / "runs.db"
    return {
        "compile": bench.measure(*DRIFTLAB, "compile", folder / "claims_desk.drift", "-o", dataset),
        "run": bench.measure(*DRIFTLAB, "run", dataset, "--agent", "oracle", "--log", log),
    }
