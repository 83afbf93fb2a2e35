"""`--agent-command`: a program that is started for each task, and plays it over MCP."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import anyio
from anyio.abc import ByteReceiveStream, Process

from ...compiler.errors import InputError
from ...eventlog.encoding import safe
from ...eventlog.events import Printed
from ..config.own_code import is_script, own_code
from ..config.secrets import variable
from ..config.settings import Settings
from ..core.agent import Task
from ..core.caller import Endpoint
from ..errors import PluginError, ServiceError
from . import sandbox

OUTPUT_BYTES = 200_000
"""So much of the end of each output stream is logged."""

_MEMORY_VARIABLE = "DRIFTLAB_MEMORY"
_ERROR_CHARACTERS = 2_000
_DRAIN_SECONDS = 2
_POLL_SECONDS = 0.1

Serving = Callable[[socket.socket], AbstractAsyncContextManager[None]]


class Program:
    """Raises `InputError` if it is not found.

    Args:
        settings: They have its command, and say how it is sealed in.
        key_variables: The variables that hold the run's real keys. The program gets none of their values.
        serving: Answers the program on a socket that listens inside its sandbox.
    """

    def __init__(self, settings: Settings, key_variables: Iterable[str], serving: Serving) -> None:
        self._serving = serving
        self._settings, self._command = settings, settings.command
        if shutil.which(self._command[0]) is None:
            raise InputError(f"--agent-command: `{self._command[0]}` is not found, or is not executable.")
        self._keys = {variable(name) for name in key_variables} - {None}

    @cached_property
    def _sandbox(self) -> sandbox.Sandbox | None:
        return None if self._settings.sandbox == "none" else sandbox.Sandbox(self._settings)

    @cached_property
    def names_memory(self) -> bool:
        """Whether its command or its own code names the memory folder."""
        files = own_code(map(Path, [shutil.which(self._command[0]) or "", *self._command]))
        texts = (path.read_text("utf-8", "replace") for path in files if is_script(path))
        return any(_MEMORY_VARIABLE in text for text in (*self._command, *texts))

    def check(self) -> None:
        """Raise `InputError` unless it can be sealed in here."""
        if self._sandbox:
            self._sandbox.check()

    async def solve(
        self, task: Task, log: Callable[[Printed], object], clock: Callable[[], int], memory: Path | None
    ) -> Printed:
        """Raises `PluginError` if the program fails. However this ends, none of its processes is left."""
        stdout, stderr = _Output(clock), _Output(clock)
        with tempfile.TemporaryFile() as prompt:  # a pipe would block on a program that does not read it
            prompt.write(task.prompt.encode())
            prompt.seek(0)
            start = self._start_sealed if self._sandbox else self._start_unsealed
            async with start(prompt, task.endpoint, memory) as process:
                try:
                    await _wait_for(process, stdout, stderr)
                finally:
                    printed = Printed(
                        str(stdout), str(stderr), process.returncode, stdout.lines, stderr.lines
                    )
                    log(printed)
        if process.returncode:
            raise PluginError(self.failure(f"the program ended with status {process.returncode}", printed))
        return printed

    def failure(self, what: str, printed: Printed) -> str:
        """What went wrong, with the end of what the program printed and what it may have lacked."""
        ending = (printed.stderr.strip() or printed.stdout.strip())[-_ERROR_CHARACTERS:]
        told = f"{what}:\n{ending}" if ending else f"{what}, and printed nothing."
        return f"{told}\n{self._sandbox.advice(ending)}" if self._sandbox else told

    @asynccontextmanager
    async def _start_sealed(
        self, prompt: IO[bytes], endpoint: Endpoint, memory: Path | None
    ) -> AsyncIterator[Process]:
        box = self._sandbox
        assert box
        if box.port:
            endpoint = Endpoint(f"http://127.0.0.1:{box.port}/v1", endpoint.api_key)
        variables = self._variables(box.variables, endpoint, memory and sandbox.MEMORY)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                command = box.wrapped(self._command, theirs.fileno(), memory)
                process = await _start(command, stdin=prompt, env=variables, pass_fds=[theirs.fileno()])
            try:
                await anyio.wait_readable(ours)
                is_sealed, listeners, _, _ = socket.recv_fds(ours, 64, 1)
            except BaseException:
                _kill_tree(process.pid)
                raise
        if not is_sealed:
            await _wait_for(process, _Output(), why := _Output())
            raise ServiceError(f"the program's sandbox did not start: {str(why).strip()}")
        async with self._serving(socket.socket(fileno=listeners[0])) if listeners else nullcontext():
            yield process

    @asynccontextmanager
    async def _start_unsealed(
        self, prompt: IO[bytes], endpoint: Endpoint, memory: Path | None
    ) -> AsyncIterator[Process]:
        variables = self._variables(dict(os.environ), endpoint, memory)
        with tempfile.TemporaryDirectory(prefix="driftlab-task-", ignore_cleanup_errors=True) as folder:
            yield await _start(self._command, stdin=prompt, env=variables, cwd=folder)

    def _variables(
        self, given: dict[str, str], endpoint: Endpoint, memory: Path | str | None
    ) -> dict[str, str]:
        address = endpoint.base_url.removesuffix("/v1")
        not_proxied = ",".join(filter(None, (given.get("no_proxy") or given.get("NO_PROXY"), "127.0.0.1")))
        variables = {name: value for name, value in given.items() if value.strip() not in self._keys} | {
            "DRIFTLAB_MCP_URL": f"{address}/{endpoint.api_key}/mcp",
            "DRIFTLAB_MODEL": self._settings.model.model if self._settings.model else "",
            "OPENAI_BASE_URL": endpoint.base_url,
            "OPENAI_API_BASE": endpoint.base_url,  # LangChain prefers this older name
            "OPENAI_API_KEY": endpoint.api_key,
            "ANTHROPIC_BASE_URL": address,
            "ANTHROPIC_API_URL": address,  # and this one
            "ANTHROPIC_API_KEY": endpoint.api_key,
            "PYTHONUNBUFFERED": "1",  # or all that it prints would come after its last call
            "NO_PROXY": not_proxied,
            "no_proxy": not_proxied,
        }
        variables.pop(_MEMORY_VARIABLE, None)
        return variables | ({_MEMORY_VARIABLE: str(memory)} if memory else {})


async def _start(command: Sequence[str], **how: Any) -> Process:
    try:
        return await anyio.open_process(command, start_new_session=True, **how)
    except OSError as error:
        raise ServiceError(f"{command[0]} cannot be started: {error.strerror}") from None


class _Output:
    """The end of a stream, and when its lines came, by a `clock` that counts the task's events."""

    def __init__(self, clock: Callable[[], int] = int) -> None:
        self._clock, self._tail, self._lines = clock, bytearray(), Counter[int]()

    async def collect(self, stream: ByteReceiveStream) -> None:
        async for chunk in stream:
            self._lines[self._clock()] += chunk.count(b"\n")
            self._tail += chunk
            del self._tail[:-OUTPUT_BYTES]

    @property
    def lines(self) -> dict[int, int]:
        return {self._clock() - then: count for then, count in self._lines.items()}

    def __str__(self) -> str:
        return safe(self._tail.decode(errors="replace"))


async def _wait_for(process: Process, stdout: _Output, stderr: _Output) -> None:
    """Collect a program's output until it exits or this is cancelled. Then end all that it started."""
    assert process.stdout and process.stderr
    readers = list(
        map(asyncio.ensure_future, (stdout.collect(process.stdout), stderr.collect(process.stderr)))
    )
    try:
        # `wait` would also wait for the pipes to close, which a child of the program may hold open.
        while process.returncode is None:
            await asyncio.wait(readers, timeout=_POLL_SECONDS)
            await anyio.sleep(_POLL_SECONDS / 10)
    finally:
        _kill_tree(process.pid)
        await asyncio.wait(readers, timeout=_DRAIN_SECONDS)
        for reader in readers:
            reader.cancel()
        with anyio.move_on_after(_DRAIN_SECONDS):
            await process.aclose()


def _kill_tree(pid: int) -> None:
    if os.name == "nt":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
        return
    with suppress(ProcessLookupError, PermissionError):  # all of them have ended already
        os.killpg(pid, signal.SIGKILL)
