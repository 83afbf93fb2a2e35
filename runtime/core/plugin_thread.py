"""The thread on which users' agents and methods run, apart from the engine's.

A plug-in that blocks then holds up only other plug-ins: replies are still read and committed, timeouts stay
true, and Ctrl-C still works. There is one such thread, with one event loop, for the life of the process. So
plug-ins need no locks, and an async client at module level works across runs and resumes.
"""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import users_code

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


async def call_plugin(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, plain or `async`. What it raises comes back as a `PluginError`."""

    async def call() -> Any:
        with users_code():
            return await call_here(function, *arguments)

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), _plugin_loop()))


async def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, plain or `async`, on this thread."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def abandon() -> None:
    """Leave the thread to a plug-in that may never return. Later calls get a new one."""
    global _loop
    with _lock:
        _loop = None


def _forget_after_fork() -> None:
    global _lock, _loop
    _lock, _loop = threading.Lock(), None


if sys.platform != "win32":  # a forked child, such as a vector environment's, has none of our threads
    os.register_at_fork(after_in_child=_forget_after_fork)


def _plugin_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(_loop,), name="driftlab-plugins", daemon=True).start()
        return _loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of a plug-in's own tasks
            loop.run_forever()
