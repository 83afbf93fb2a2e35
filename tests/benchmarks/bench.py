"""What every benchmark has: a driftlab, a folder, the mock model, and a way to see what a process costs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).parents[2]
OWN_DRIFTLAB = Path(sys.executable).with_name("driftlab")
WORK_FOLDER = ROOT / ".benchmarks"
"""Not the temporary folder, which may be in memory, where syncing a log costs nothing."""
CONNECTIONS = 64

Figures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Cost:
    """Of a whole process, from its start to its end. The mock counts the calls."""

    cpu_seconds: float
    peak_megabytes: float
    calls: int

    @property
    def cpu_ms_a_call(self) -> float:
        return 1000 * self.cpu_seconds / self.calls


@dataclass(frozen=True)
class Bench:
    program: Path
    folder: Path
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def profile(self) -> Path:
        """A profile of the mock, at which a call costs one dollar."""
        price = {"input": 0, "output": 10**6}
        settings = {
            "model": "mock",
            "base_url": self.url,
            "concurrency": CONNECTIONS,
            "price": price,
            "max_tokens": 1,
        }
        path = self.folder / "mock.yaml"
        path.write_text(json.dumps(settings), encoding="utf-8")
        return path

    def driftlab(self, *arguments: object, status: int = 0) -> Cost:
        return self.measure(self.program, *arguments, status=status)

    def measure(self, *command: object, status: int = 0) -> Cost:
        """Run a command in the folder. It must end with `status`."""
        words, output = list(map(str, command)), self.folder / "output.txt"
        with output.open("wb") as file:
            process = subprocess.Popen(
                words, cwd=self.folder, env=self._variables(), stdout=file, stderr=file
            )
            _, ended, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ended)
        if process.returncode != status:
            said = output.read_text(encoding="utf-8", errors="replace")[-2000:]
            sys.exit(f"`{' '.join(words)}` ended with {process.returncode}:\n{said}")
        peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(used.ru_utime + used.ru_stime, peak_bytes / 1e6, int(fetch(self.port, "/calls")))

    @contextmanager
    def running(self, *command: object) -> Iterator[subprocess.Popen[str]]:
        """A server, whose output can be read."""
        with _running(command, self.folder, self._variables()) as process:
            yield process

    def _variables(self) -> dict[str, str]:
        own = {"DRIFTLAB_CACHE": str(self.folder / "cache"), "NO_PROXY": "127.0.0.1"}
        return os.environ | own | {"MOCK_BASE_URL": self.url, "MOCK_API_KEY": "none"}


@contextmanager
def set_up(parent: Path, program: Path) -> Iterator[Bench]:
    parent.mkdir(exist_ok=True)
    mock = (sys.executable, "-m", f"{__package__}.mock")
    with tempfile.TemporaryDirectory(dir=parent) as folder, _running(mock, ROOT) as server:
        yield Bench(program, Path(folder), int(server.stdout.readline()))


@contextmanager
def _running(command, folder, variables=None) -> Iterator[subprocess.Popen[str]]:
    words = list(map(str, command))
    with subprocess.Popen(words, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def fetch(port: int, page: str) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", page)
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"{page} answered {response.status}.")
        return response.read()


def wait_ms(action, *arguments) -> float:
    began = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - began)
