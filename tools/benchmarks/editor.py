"""How soon the language server answers an edit to the largest bundled spec, beside `driftlab check` on it."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from statistics import median

import click

from ...specs import FOLDER
from .bench import DRIFTLAB, Bench, Measurement
from .editor_client import EditorClient, editing

_TARGET = 0.1
_EDITS = {
    "a valid edit": ("{low}..{high} + 0 * {number}", False),
    "an edit with an unknown name": ("{low}..high_{number} + 1", True),
    "an edit with a syntax error": ("{low}..{high} * * {number}", True),
}
"""What a range of whole numbers is replaced with, and whether that is an error."""


def rows(bench: Bench, edits: int = 20, checks: int = 3) -> Iterator[Measurement]:
    spec = max(FOLDER.rglob("*.drift"), key=lambda path: path.stat().st_size)
    costs = [bench.measure(*DRIFTLAB, "check", spec) for _ in range(checks)]
    check_cpu = 1000 * median(cost.cpu_seconds for cost in costs)
    check_wall = 1000 * median(cost.wall_seconds for cost in costs)
    text, against = spec.read_text("utf-8"), f"`check {spec.name}`"
    waits: list[float] = []
    with editing(spec.parent) as client:
        client.show(spec.as_uri(), text)
        for name, (replacement, is_error) in _EDITS.items():
            began = _cpu_seconds(client)
            for edited in _edited(text, replacement, edits):
                sent = time.perf_counter()
                diagnostics = client.show(spec.as_uri(), edited)
                waits.append(time.perf_counter() - sent)
                if bool(diagnostics) != is_error:
                    raise click.ClickException(f"After {name}, the diagnostics were {diagnostics}.")
            cpu = 1000 * (_cpu_seconds(client) - began) / edits
            yield Measurement(f"diagnostics after {name}, CPU", "ms", cpu, against, check_cpu, _TARGET)
    yield Measurement(
        "diagnostics after an edit, wait", "ms", 1000 * median(waits), against, check_wall, _TARGET
    )


def _edited(text: str, replacement: str, count: int) -> Iterator[str]:
    """Texts that the server has not seen, with the edit at places that are spread over the file."""
    ranges = list(re.finditer(r"(?<=integer\()(\d+)\.\.(\d+)", text))
    for number in range(count):
        found = ranges[number * len(ranges) // count]
        written = replacement.format(low=found[1], high=found[2], number=number)
        yield text[: found.start()] + written + text[found.end() :]


def _cpu_seconds(client: EditorClient) -> float:
    import psutil  # The other parts run without it.

    times = psutil.Process(client.process.pid).cpu_times()
    return times.user + times.system
