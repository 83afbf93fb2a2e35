"""Click keeps only the last value of a flag that takes one. Here, giving it two is an error."""

from __future__ import annotations

import copy

import click


def refuse_repeats(command: click.Command, arguments: list[str], parent: click.Context) -> None:
    """Raises `click.UsageError` if parsing the arguments would drop a value."""
    # Click's own parser reads them once more, with copies of the flags that collect every value.
    parameters = [copy.copy(parameter) for parameter in command.get_params(click.Context(command))]
    single = [
        each
        for each in parameters
        if isinstance(each, click.Option) and not (each.multiple or each.is_flag or each.count)
    ]
    for option in single:
        option.multiple = True
    collecting = copy.copy(command)
    collecting.params, collecting.add_help_option = parameters, False
    lenient = click.Context(collecting, parent, command.name, resilient_parsing=True)
    given, rest, _ = collecting.make_parser(lenient).parse_args(list(arguments))

    context = click.Context(command, parent, command.name)
    for option in single:
        values = list(dict.fromkeys(given.get(option.name or "", ())))
        if len(values) > 1:
            flag = max(option.opts, key=len)
            raise click.UsageError(
                f"{flag} takes one value, but got {' and '.join(map(repr, values))}.", context
            )
    if isinstance(command, click.Group) and rest and rest[0] in command.commands:
        refuse_repeats(command.commands[rest[0]], rest[1:], context)


def one_value_each(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> tuple[str, ...]:
    """The callback of a NAME=VALUE flag that may be repeated, but not to give one name two values."""
    seen: dict[str, str] = {}
    for pair in pairs:
        earlier = seen.setdefault(pair.partition("=")[0].strip(), pair)
        if earlier != pair:
            raise click.BadParameter(f"`{pair}` would replace `{earlier}`. Give one of them.")
    return pairs
