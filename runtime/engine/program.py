"""`--agent-command`: a program that is started for each task, and plays it over MCP."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process

from ...compiler.errors import InputError
from ...eventlog.encoding import safe
from ...eventlog.events import Printed
from ..config.secrets import variable
from ..core.agent import Task
from ..errors import PluginError

OUTPUT_BYTES = 200_000
"""So much of the end of each output stream is logged."""

_ERROR_CHARACTERS = 2_000
_DRAIN_SECONDS = 2
_POLL_SECONDS = 0.1


class Program:
    """Building one checks that it can be started.

    Args:
        command: The program and its arguments.
        key_variables: The variables that hold the run's real keys. The program gets none of their values.
    """

    def __init__(self, command: Sequence[str], key_variables: Iterable[str]) -> None:
        if shutil.which(command[0]) is None:
            raise InputError(f"--agent-command: `{command[0]}` is not found, or is not executable.")
        self._command = command
        keys = {variable(name) for name in key_variables} - {None}
        self._inherited = {name: value for name, value in os.environ.items() if value.strip() not in keys}

    async def solve(
        self, task: Task, mcp_url: str, log: Callable[[Printed], object], memory: Path | None
    ) -> None:
        """Raises `PluginError` if the program fails. However this ends, none of its processes is left."""
        stdout, stderr = bytearray(), bytearray()
        with (
            tempfile.TemporaryDirectory(prefix="driftlab-task-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as prompt,  # a pipe would block on a program that does not read it
        ):
            prompt.write(task.prompt.encode())
            prompt.seek(0)
            try:
                process = await anyio.open_process(
                    self._command,
                    stdin=prompt,
                    cwd=folder,
                    env=self._variables(task, mcp_url, memory),
                    start_new_session=True,
                )
            except OSError as error:
                raise PluginError(f"{self._command[0]} cannot be started: {error.strerror}") from None
            try:
                await _wait_for(process, stdout, stderr)
            finally:
                printed = Printed(_text(stdout), _text(stderr), process.returncode)
                log(printed)
        if process.returncode:
            ending = printed.stderr.strip()[-_ERROR_CHARACTERS:]
            raise PluginError(f"the program ended with status {process.returncode}:\n{ending}".rstrip(":\n"))

    def _variables(self, task: Task, mcp_url: str, memory: Path | None) -> dict[str, str]:
        endpoint = task.endpoint
        not_proxied = ",".join(
            filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"))
        )
        variables = self._inherited | {
            "DRIFTLAB_MCP_URL": mcp_url,
            "OPENAI_BASE_URL": endpoint.base_url,
            "OPENAI_API_KEY": endpoint.api_key,
            "ANTHROPIC_BASE_URL": endpoint.base_url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": endpoint.api_key,
            "NO_PROXY": not_proxied,
            "no_proxy": not_proxied,
        }
        variables.pop("DRIFTLAB_MEMORY", None)
        if memory:
            variables["DRIFTLAB_MEMORY"] = str(memory)
        return variables


async def _wait_for(process: Process, stdout: bytearray, stderr: bytearray) -> None:
    """Collect a program's output until it exits or this is cancelled. Then end all that it started."""
    assert process.stdout and process.stderr
    readers = [
        asyncio.ensure_future(_collect(process.stdout, stdout)),
        asyncio.ensure_future(_collect(process.stderr, stderr)),
    ]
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


async def _collect(stream: ByteReceiveStream, tail: bytearray) -> None:
    async for chunk in stream:
        tail += chunk
        del tail[:-OUTPUT_BYTES]


def _kill_tree(pid: int) -> None:
    if os.name == "nt":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
        return
    with suppress(ProcessLookupError, PermissionError):  # all of them have ended already
        os.killpg(pid, signal.SIGKILL)


def _text(output: bytearray) -> str:
    return safe(output.decode(errors="replace"))
