"""Measures what docs/performance.md reports, and prints it as a table with a column for each driftlab.

    python3 tools/dev.py bench
    python3 tools/dev.py bench agent --driftlab old/bin/driftlab --driftlab .venv/bin/driftlab --times 5

A benchmark is a function in `BENCHMARKS`. It takes a `Bench`, and yields each figure with its name and unit.
"""

import argparse
import compileall
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

from . import bills, calls, cluster, editor, sizes
from .bench import OWN_DRIFTLAB, ROOT, WORK_FOLDER, set_up

BENCHMARKS = {
    "agent": calls.model_agent,
    "plugin": calls.plugin,
    "bare": calls.bare_client,
    "inspect": calls.inspect_ai,
    "bills": bills.input_bills,
    "verdict": bills.verdict,
    "cluster": cluster.cluster,
    "compile": sizes.suites,
    "stream": sizes.stream,
    "rows": sizes.rows,
    "log": sizes.large_log,
    "editor": editor.latency,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "dev.py bench", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all, or some of: {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--driftlab", action="append", type=Path, help="a program to measure; can be repeated"
    )
    parser.add_argument("--times", type=int, default=1, help="give the median of so many runs")
    given = parser.parse_args()
    programs = given.driftlab or [OWN_DRIFTLAB]
    for name in set(given.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark `{name}`. Choose from: {', '.join(BENCHMARKS)}.")
    for program in (each for each in programs if not each.is_file()):
        parser.error(f"there is no program at {program}.")

    for folder in ROOT.glob("[!.]*/"):  # as pip does for an installed one
        compileall.compile_dir(folder, quiet=2)
    figures = defaultdict(lambda: defaultdict(list))
    # The programs take turns, so that a machine that changes its pace slows all alike.
    for name, _, program in product(given.names or BENCHMARKS, range(given.times), programs):
        with set_up(WORK_FOLDER, program.absolute()) as bench:
            for measure, value in BENCHMARKS[name](bench):
                print(f"{program}: {measure}: {_rounded(value)}", file=sys.stderr)
                figures[measure][program].append(value)

    table = [["Measure", *map(str, programs)], ["---"] * (1 + len(programs))]
    table += (
        [name, *(_rounded(median(found[each])) if found[each] else "" for each in programs)]
        for name, found in figures.items()
    )
    for cells in table:
        print(f"| {' | '.join(cells)} |")


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


if __name__ == "__main__":
    main()
