"""Flags that several commands share. Giving two values to one that takes one is an error."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from typing import Any

import click


class _Count(click.ParamType):
    """A positive integer. An `IntRange` would print its limits in the help of every such option."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return click.IntRange(1, 10**9).convert(value, param, ctx)


class _Seed(click.ParamType):
    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from ...compiler.scenario import secret_seed

        return secret_seed() if value == "secret" else click.IntRange(0, 2**256).convert(value, param, ctx)


def one_value_each(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> tuple[str, ...]:
    """The callback of a NAME=VALUE flag that may be repeated, but not to give one name two values."""
    seen: dict[str, str] = {}
    for pair in pairs:
        earlier = seen.setdefault(pair.partition("=")[0].strip(), pair)
        if earlier != pair:
            raise click.BadParameter(f"`{pair}` would replace `{earlier}`. Give one of them.")
    return pairs


COUNT = _Count()

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed = click.option("--seed", type=_Seed(), default=0, metavar="N|secret", help="The seed of all randomness.")
where = click.option("--where", multiple=True, metavar="AXIS=VALUE", help="Only the runs with this value.")
show_seed = click.option("--show-seed", is_flag=True, help="Give a secret seed, too.")
episodes = click.option("--episodes", type=COUNT, metavar="N", help="How many to compile for each scenario.")
_SET = "Change one attribute, such as feedback.noise=10%."
overrides = click.option("--set", multiple=True, callback=one_value_each, metavar="PATH=VALUE", help=_SET)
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

include_protected = click.option(
    "--include-protected", is_flag=True, help="Also write protected questions, and all that quotes them."
)
prompts = click.option("--prompts", metavar="DIR", help="Templates that override the bundled ones.")
cluster = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or local:N for N processes.")


class PlayingCommand(click.Command):
    """A command that gets a flag for each option which the function of its name in `driftlab.runtime` takes.

    The flags are made when they are first needed, so that other commands need not import the runtime.
    """

    _has_flags = False

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        if not self._has_flags:
            self._has_flags = True
            own = {parameter.name for parameter in self.params}
            self.params = [*(flag for flag in _flags(str(self.name)) if flag.name not in own), *self.params]
        return super().get_params(ctx)


def _flags(command: str) -> Iterator[click.Option]:
    from ... import runtime
    from ...eventlog.registry import protocol_parts
    from ...runtime.config.options import Options, flag

    taken = inspect.signature(getattr(runtime, command)).parameters
    fields = {name: field for name in taken if (field := Options.model_fields.get(name)) and field.title}
    axes: set[str] = set()
    for kind in protocol_parts("settings") if "protocol_options" in taken else ():
        names = kind.own_options() if command == "run" else kind.adding_tasks
        fields |= {name: kind.model_fields[name] for name in names}
        axes.update(kind.axes)
    for name, field in fields.items():
        multiple = name in axes or isinstance(field.default, tuple | dict)
        form: dict[str, Any] = {"multiple": multiple, "metavar": field.title}
        if field.annotation is bool:
            form = {"is_flag": True, "default": None}
        yield click.Option([flag(name), name], help=field.description, **form)
    if "protocol_options" in taken:
        yield click.Option(
            ["--option"], multiple=True, metavar="NAME=VALUE", help="Any of the protocol's options."
        )


def refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """Raises `click.UsageError` if parsing a command's arguments would drop a value."""
    # Click's own parser reads them once more, with copies of the flags that collect every value.
    flags = [copy.copy(each) for each in context.command.get_params(context)]
    single = [p for p in flags if isinstance(p, click.Option) and not (p.multiple or p.is_flag)]
    for option in single:
        option.multiple = True
    collecting = click.Command(None, params=flags, add_help_option=False)
    lenient = click.Context(collecting, resilient_parsing=True)
    given, *_ = collecting.make_parser(lenient).parse_args(list(arguments))
    for option in single:
        if len(values := dict.fromkeys(given.get(option.name or "", ()))) > 1:
            flag, got = max(option.opts, key=len), " and ".join(map(repr, values))
            raise click.UsageError(f"{flag} takes one value, but got {got}.", context)
