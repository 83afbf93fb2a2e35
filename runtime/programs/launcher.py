"""The first code to run in a sandbox. It is passed as text, since driftlab's own files are hidden there.

It checks the seal, hands driftlab a socket that listens inside, and then becomes the program. So the
program's calls need no relay, and its network holds nothing else.
"""

import json
import os
import signal
import socket
import sys


def holds_anything(path: str) -> bool:
    try:
        return bool(os.listdir(path) if os.path.isdir(path) else os.path.getsize(path))  # noqa: PTH202, PTH208
    except OSError:
        return False


def launch(
    namespaces: dict[str, str], hidden: list[str], port: int | None, channel: int, command: list[str]
) -> None:
    """`namespaces` are those of the outside, by their links in /proc. Without a `command` it only checks."""
    shared = [link for link, outside in namespaces.items() if os.readlink(link) == outside]  # noqa: PTH115
    if leaks := [*filter(holds_anything, hidden), *shared]:
        sys.exit(f"the sandbox does not hide {leaks[0]}")
    with socket.socket(fileno=channel) as outside:
        listeners = [socket.create_server(("127.0.0.1", port))] if port else []
        socket.send_fds(outside, [b"sealed"], [listener.fileno() for listener in listeners])
    if command:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        try:
            os.execvp(command[0], command)
        except OSError as error:
            sys.exit(f"{command[0]} cannot be started: {error.strerror}")


if __name__ == "__main__":
    launch(*json.loads(sys.argv[1]))
