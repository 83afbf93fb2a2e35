"""What every command does about the operating system: its signals, and its faults."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress

import click

from . import exit_status
from .display.console import plain


def interrupt_on_signals() -> None:
    """Make a scheduler's stop and a closed terminal as clean as Ctrl-C, unless `nohup` says to go on."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _hang_up)


def _hang_up(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # the terminal and the shell each send one
    raise KeyboardInterrupt("SIGHUP")


@contextmanager
def faults_explained() -> Iterator[None]:
    """End with one line for a fault of the system that nothing nearer to it has explained."""
    try:
        yield
    except (OSError, MemoryError, BrokenExecutor) as fault:
        with suppress(OSError):
            click.echo(f"error: {_describe(fault)}.", err=True)
        _drop_unwritable_output()
        sys.exit(exit_status.ERROR)


def _describe(fault: Exception) -> str:
    match fault:
        case OSError(filename=None):
            return plain(fault.strerror or str(fault))
        case OSError():
            return plain(f"{fault.filename}: {fault.strerror}")
        case MemoryError():
            return "there is not enough memory"
    return "a worker process was killed, perhaps for lack of memory. Try fewer --workers"


def _drop_unwritable_output() -> None:
    """Otherwise Python tries again as it exits, and prints the exception."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
