"""What every measurement needs: a folder, the mock server, and a way to see what a process costs."""

from __future__ import annotations

import compileall
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

DRIFTLAB = (sys.executable, "-m", "driftlab.tools")


@dataclass(frozen=True)
class Cost:
    """Of a whole process, from its start to its end."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    calls: int
    """As the mock counted them, like the bytes of all their bodies."""
    request_bytes: int
    reply_bytes: int


@dataclass(frozen=True)
class Measurement:
    """One figure of ours, beside what it is held against. `target` is the largest ratio that will do."""

    measure: str
    unit: str
    ours: float
    against: str
    theirs: float
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self.ratio <= self.target


@dataclass(frozen=True)
class Bench:
    folder: Path
    port: int

    def url(self, route: str) -> str:
        return f"http://127.0.0.1:{self.port}/{route}"

    def profile(self, route: str, concurrency: int) -> Path:
        """A profile of the mock, at which a call costs one dollar."""
        price = {"input": 0, "output": 10**6}
        settings = {"model": "mock", "base_url": self.url(route), "concurrency": concurrency, "price": price}
        path = self.folder / "mock.yaml"
        path.write_text(json.dumps(settings), encoding="utf-8")
        return path

    def starter(self, protocol: str, size: object) -> Path:
        """A protocol's starter spec, which the mock knows how to play, in a file named after `size`."""
        self.measure(*DRIFTLAB, "new", f"{protocol}_{size}", "--protocol", protocol)
        return self.folder / f"{protocol}_{size}.drift"

    def measure(self, *command: object, status: int = 0, variables: dict[str, str] | None = None) -> Cost:
        """Run a command in the folder, with some more environment variables. It must end with `status`."""
        words, output = list(map(str, command)), self.folder / "output.txt"
        with output.open("wb") as file:
            began = time.perf_counter()
            process = subprocess.Popen(
                words, cwd=self.folder, env=os.environ | (variables or {}), stdout=file, stderr=file
            )
            _, ended, used = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(ended)
        if process.returncode != status:
            said = output.read_text(encoding="utf-8", errors="replace")[-2000:]
            raise click.ClickException(f"`{' '.join(words)}` ended with {process.returncode}:\n{said}")
        peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(seconds, used.ru_utime + used.ru_stime, peak_bytes / 1e6, *self._traffic())

    def _traffic(self) -> list[int]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", "/calls")
            return json.load(connection.getresponse())


@contextmanager
def set_up(parent: Path) -> Iterator[Bench]:
    """Logs go under `parent` and not the temporary folder, which may be in memory, where a sync is free."""
    parent.mkdir(parents=True, exist_ok=True)
    for package in ("compiler", "eventlog", "prompts", "runtime", "specs", "tools"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=2)  # as pip does for the peer
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as folder,
        subprocess.Popen([sys.executable, "-m", f"{__package__}.mock"], stdout=subprocess.PIPE) as mock,
    ):
        try:
            assert mock.stdout
            yield Bench(Path(folder).resolve(), int(mock.stdout.readline()))
        finally:
            mock.kill()
