"""The progress bar of a run: tasks, calls, cost, time left, and any wait that a service imposes."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from ....runtime.engine.run_state import RunState
from ....runtime.engine.scheduler import Monitor
from ...formatting import spending_text
from .console import note, plain

_LINE_EVERY_SECONDS = 30
_LEAST_PROGRESS = 0.01
"""In tasks. Less says nothing about the time left, and may be a rounding error."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """By default, Rich exits."""
        self.quiet = True


class ProgressBar(Monitor):
    """Draws on a terminal. Into a file or a pipe, it writes a line now and then, and when a wait begins."""

    def __init__(self) -> None:
        columns = (TextColumn("{task.description}", markup=False), BarColumn(bar_width=20))
        status = TextColumn("{task.fields[status]}", markup=False)
        self._bar = Progress(
            *columns, status, console=_Console(stderr=True), transient=True, auto_refresh=False
        )
        self._tasks: dict[str, tuple[TaskID, float, float]] = {}
        self._last_line = time.monotonic()
        self._last_wait = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            if self._bar.live.is_started:
                self._bar.stop()

    def announce(self, text: str) -> None:
        with suppress(OSError):
            if self._bar.live.is_started:
                self._bar.console.print(plain(text), markup=False, highlight=False)
            else:
                note(text)

    def update(self, states: Sequence[RunState]) -> None:
        now = time.monotonic()
        for state in states:
            if state.run not in self._tasks:
                task = self._bar.add_task(plain(state.run), total=state.planned, status="")
                self._tasks[state.run] = (task, now, state.done)
            self._bar.update(self._tasks[state.run][0], completed=state.done, status=self._status(state))
        begins_wait = any(c.wait[0] > 0.5 for c in states) and now - self._last_wait > _LINE_EVERY_SECONDS
        if begins_wait:
            self._last_wait = now
        self._show((f"{state.run}: {self._status(state)}" for state in states), at_once=begins_wait)

    def count(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if not done:
            for finished in self._bar.task_ids:
                self._bar.remove_task(finished)
            self._tasks = {stage: (self._bar.add_task(plain(stage), total=total, status=""), now, 0)}
        task, began, _ = self._tasks[stage]
        status = f"{done}/{total}"
        if 0 < done < total:
            status += f", {timedelta(seconds=round((now - began) / done * (total - done)))} left"
        self._bar.update(task, completed=done, status=status)
        self._show([f"{stage}: {status}"])

    def _show(self, lines: Iterable[str], *, at_once: bool = False) -> None:
        with suppress(OSError):
            if self._bar.console.is_terminal:
                self._bar.start()
                self._bar.refresh()
            elif at_once or time.monotonic() - self._last_line > _LINE_EVERY_SECONDS:
                self._last_line = time.monotonic()
                note("\n".join(lines))

    def _status(self, state: RunState) -> str:
        _, began, done_then = self._tasks[state.run]
        parts = [f"{state.judged}/{state.planned} tasks"]
        if state.errored:
            parts.append(f"{state.errored} errored")
        if state.meter.calls:
            parts += [f"{state.meter.calls:,} calls", f"cost {spending_text(state.meter.usage())}"]
        seconds, why = state.wait
        if seconds:
            parts.append(f"waiting {seconds:.0f} s: {plain(why)[:120]}")
        elif (gained := state.done - done_then) > _LEAST_PROGRESS:
            left = (time.monotonic() - began) / gained * max(0, state.planned - state.done)
            parts.append(f"{timedelta(seconds=round(left))} left")
        return ", ".join(parts)
