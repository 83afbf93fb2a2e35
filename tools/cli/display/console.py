"""Writing to the terminal. Data goes to stdout and all else to stderr, and text always stays text."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

Cell = str | int | float | None

# Control characters could move the cursor or reorder what follows; a model's reply may hold any of them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPED_WIDTH = 200


def plain(text: str) -> str:
    """The text, with control characters spelt out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    click.echo(plain(text), err=True)


def heading(text: str) -> None:
    click.secho(plain(text), bold=True)


def say_json(value: Any) -> None:
    click.echo(json_text(value))


def json_text(value: Any) -> str:
    """ASCII only, so that it parses under any console encoding."""
    import msgspec

    return json.dumps(msgspec.json.decode(msgspec.json.encode(value)), indent=2)


def table(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """A table whose cells wrap and are never cut. Numbers are aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, column in enumerate(columns):
        numeric = any(isinstance(row[index], int | float) for row in rows if index < len(row))
        grid.add_column(Text(plain(column)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_cell(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    with console.capture() as captured:
        console.print(grid)
    click.echo(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE), nl=False)


def _cell(value: Cell) -> str:
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "-" if value is None else plain(str(value))
