"""Options that several commands share."""

from __future__ import annotations

import click

COUNT = click.IntRange(1, 10**9)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed = click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="The seed of every draw.")
episodes = click.option("--episodes", type=COUNT, metavar="N", help="How many to compile for each scenario.")
log = click.argument("log", type=click.Path())
run = click.option("--run", metavar="RUN", help="One of the log's runs.  [default: all]")
