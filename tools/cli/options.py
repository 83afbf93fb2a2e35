"""Options that several commands share."""

from __future__ import annotations

from typing import Any

import click

from .repeated_flags import one_value_each


class _Count(click.ParamType):
    """A positive integer. An `IntRange` would print its limits in the help of every such option."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return click.IntRange(1, 10**9).convert(value, param, ctx)


COUNT = _Count()

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="The seed of all randomness."
)
episodes = click.option("--episodes", type=COUNT, metavar="N", help="How many to compile for each scenario.")
_SET = "Change one attribute, such as feedback.noise=10%."
overrides = click.option("--set", multiple=True, callback=one_value_each, metavar="PATH=VALUE", help=_SET)
varied_overrides = click.option("--set", multiple=True, metavar="PATH=VALUE", help=_SET)
protocol = click.option(
    "--protocol", metavar="NAME", default="explore", show_default=True, help="`driftlab list` names them."
)
log = click.argument("log", type=click.Path())
logs = click.argument("logs", nargs=-1, required=True, type=click.Path(), metavar="LOG...")
run = click.option("--run", metavar="RUN", help="One of the log's runs.  [default: all]")
by = click.option("--by", multiple=True, metavar="KIND", help="A breakdown, such as scenarios or batches.")
episode = click.option(
    "--episode", multiple=True, metavar="ID", help="An id, or a position from 0.  [default: all]"
)

agent = click.option(
    "--agent", multiple=True, metavar="NAME", help="A registered agent, FILE.py:NAME or MODULE:NAME."
)
agent_command = click.option(
    "--agent-command", metavar="CMD", help="A program that plays each task over MCP, as the agent."
)
agent_timeout = click.option(
    "--agent-timeout", type=float, metavar="SECONDS", help="Stop a program or a `solve` that is idle so long."
)
extra_model = click.option(
    "--extra-model", multiple=True, metavar="PROFILE", help="A further model for the recording endpoint."
)
model = click.option("--model", multiple=True, metavar="PROFILE", help="A model's YAML profile.")
method = click.option("--method", metavar="NAME", help="A learning method, FILE.py:NAME or MODULE:NAME.")
agent_args = click.option(
    "--agent-arg",
    "agent_args",
    multiple=True,
    callback=one_value_each,
    metavar="NAME=VALUE",
    help="A keyword for the agent's class.",
)
method_args = click.option(
    "--method-arg",
    "method_args",
    multiple=True,
    callback=one_value_each,
    metavar="NAME=VALUE",
    help="The same for the method's.",
)
methods = click.option(
    "--method", multiple=True, metavar="NAME", help="A learning method, FILE.py:NAME or MODULE:NAME."
)
judge = click.option("--judge", metavar="PROFILE", help="The model that judges pitches or grades answers.")
responder = click.option("--responder", metavar="PROFILE", help="Clarify: the model that answers questions.")
branch = click.option("--branch", multiple=True, metavar="B", help="Explore: a branch to play, or `all`.")
protocol_options = click.option(
    "--option", multiple=True, metavar="NAME=VALUE", help="Any of the protocol's own options."
)
prompts = click.option("--prompts", metavar="DIR", help="Templates that override the bundled ones.")
concurrency = click.option(
    "--concurrency", type=COUNT, metavar="N", help="Tasks in play at once, for each run."
)
cluster = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or local:N for N processes.")
max_cost = click.option(
    "--max-cost", metavar="USD", help="Pause each run at this cost. `none` lifts the cap."
)
max_total_cost = click.option(
    "--max-total-cost", metavar="USD", help="Pause all the runs once they have cost this together."
)
