"""The `driftlab` command. Each module holds the commands of one job, and only calls the library.

Commands import the library inside their bodies, so that `--help` and reading a log start quickly.
"""

from __future__ import annotations

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from . import exit_status, system
from .commands import analyze, audit, bundled, check, draft, import_, run, spec, table, view
from .display.console import note
from .options import refuse_repeats


@contextmanager
def _warnings_noted() -> Iterator[None]:
    """Print the library's warnings, about a spec or a run that it left out, as plain notes and only once.

    A command that left out a run which it could not read has not done all that was asked.
    """
    from ...eventlog.errors import RunSkipped, RunUnreadable

    noted: dict[str, type[Warning]] = {}
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
        # A `SpecWarning` is known by its attribute, so that reading a log need not import the compiler.
        is_about_a_spec = hasattr(message, "diagnostic")
        if not issubclass(category, RunSkipped) and not is_about_a_spec:
            show_other(message, category, *where)
        elif str(message) not in noted:
            noted[str(message)] = category
            note(str(message) if is_about_a_spec else f"warning: {message}")

    with warnings.catch_warnings(action="always", category=RunSkipped):
        warnings.filterwarnings("always", category=UserWarning, module=r"driftlab\.compiler")
        warnings.showwarning = show  # pyright: ignore[reportAttributeAccessIssue]
        yield
    if RunUnreadable in noted.values():
        raise click.exceptions.Exit(exit_status.INCOMPLETE)


class _Commands(click.Group):
    """Lists commands in the order of their use, and ends bad input with a message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _warnings_noted():
                return super().invoke(ctx)
        except Exception as error:
            from ...compiler import InputError, SpecError
            from ...eventlog import LogError

            if not isinstance(error, InputError | LogError):
                raise
            note(str(error) if isinstance(error, SpecError) else f"error: {error}")
            ctx.exit(exit_status.ERROR)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="driftlab")
def driftlab() -> None:
    """Test whether an agent can discover rules that nobody told it, and keep up when they change."""


for _module in (run, spec, check, audit, draft, import_, bundled, analyze, table, view):
    for _member in vars(_module).values():
        if isinstance(_member, click.Command):
            driftlab.add_command(_member)


def main() -> None:
    # Imports and calls in flight make many objects and little garbage. Python's default spends a sixth of a
    # wide run on looking through them.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # nor need it look through them once more at the very end
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a legacy console lacks most characters
    system.interrupt_on_signals()
    with system.faults_explained():
        driftlab(prog_name="driftlab")
