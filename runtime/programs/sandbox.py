"""A program's sandbox, on bubblewrap.

It begins empty, with a network and processes of its own. Then it is shown, read-only, what the program needs
and what the user has granted. Only the memory folder is both real and writable.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ...compiler.errors import InputError
from ..config.secrets import variable
from ..config.settings import Settings
from .hidden import driftlab_itself, hidden_in
from .needs import Needs

MEMORY, _WORK, _HOME = "/agent/memory", "/agent/work", "/agent/home"
_PORT = 18_400

_HARMLESS = re.compile(r"LANG|LANGUAGE|LC_\w+|TZ|PYTHON(PATH|UNBUFFERED|HASHSEED|UTF8)|LD_LIBRARY_PATH")
_FOR_THE_NETWORK = re.compile(r"(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"network is unreachable|name resolution|not resolve|connection (refused|error)|EAI_AGAIN|ECONNREFUSED"
    r"|\bENOTFOUND|ENETUNREACH",
    re.IGNORECASE,
)
_WITHOUT = "Or run the program with no sandbox, by --sandbox none."
_NOT_INSTALLED = "Programs run in a sandbox, which needs Linux and bubblewrap: `apt install bubblewrap`."
_CURES = (
    "On Ubuntu, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows it. A container needs "
    "`--security-opt` for each of `seccomp=unconfined`, `apparmor=unconfined` and `systempaths=unconfined`."
)


class Sandbox:
    """Raises `InputError` if bubblewrap or something that was granted is missing."""

    def __init__(self, settings: Settings) -> None:
        if (bwrap := shutil.which("bwrap")) is None:
            raise InputError(f"{_NOT_INSTALLED} {_WITHOUT}")
        self._bwrap = bwrap
        self._granted = [Path(path) for path in settings.allow_path]
        for path in self._granted:
            if not os.path.exists(path):
                raise InputError(f"--allow-path: there is no {path}.")
        self.port = None if settings.allow_network else _PORT
        """Where driftlab listens in the sandbox's own network, if it has one."""
        needs = Needs(settings.command)
        self._links: dict[Path, Path] = {}
        self._shown = {
            self._resolved(path) for path in (*needs.paths, *self._granted) if os.path.exists(path)
        }
        self.variables = _passed_variables(settings) | needs.variables | {"HOME": _HOME}

    def check(self) -> None:
        """Raise `InputError` unless a sandbox starts here, and finds itself sealed."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = self._wrapped((), self._hidden(), theirs.fileno(), None)
            tried = subprocess.run(
                command, env=self.variables, pass_fds=[theirs.fileno()], capture_output=True, check=False
            )
        if tried.returncode:
            why = tried.stderr.decode(errors="replace").strip()[-500:]
            raise InputError(f"The program's sandbox cannot start here: {why}\n{_CURES} {_WITHOUT}")

    def wrapped(self, command: Sequence[str], channel: int, memory: Path | None) -> list[str]:
        """The command, sealed in. Once it is, `channel` brings a message with the socket of any `port`."""
        return self._wrapped(command, self._hidden_in_tasks, channel, memory)

    def advice(self, output: str) -> str:
        """What a program that failed may have lacked, by what it printed."""
        if "read-only file system" in output.lower():
            return "In its sandbox it can write only to its working folder, its home, /tmp and its memory."
        paths = (Path(path.rstrip(".")) for path in re.findall(r'(?<![\w/])(?<!File ")/[\w./+@-]+', output))
        lacking = [f"--allow-path {path}" for path in paths if os.path.exists(path) and self._lacks(path)]
        names = set(re.findall(r"\b[A-Z][A-Z0-9_]{3,}\b", output)) - self.variables.keys()
        lacking += [f"--allow-env {name}" for name in sorted(names) if name in os.environ or variable(name)]
        if self.port and _NO_NETWORK.search(output):
            lacking.append("--allow-network")
        if lacking:
            return f"It may lack what its sandbox hides. Resume with {' '.join(dict.fromkeys(lacking))}"
        return "If it lacks what its sandbox hides, resume with --allow-path, --allow-env or --allow-network."

    def _lacks(self, path: Path) -> bool:
        real = path.resolve()
        is_inside = real.is_relative_to("/dev") or any(shown.is_relative_to(real) for shown in self._shown)
        return not is_inside and not _is_within(real, self._shown)

    def _wrapped(
        self, command: Sequence[str], hidden: set[Path], channel: int, memory: Path | None
    ) -> list[str]:
        words = [self._bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        words += ["--hostname", "agent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        words += ["--share-net"] if self.port is None else []
        words += self._mounts(hidden)
        words += ["--tmpfs", _HOME, "--tmpfs", _WORK, "--chdir", _WORK]
        words += ["--bind", str(memory), MEMORY] if memory else []
        words += ["--remount-ro", "/"]

        kinds = ("mnt", "pid", "net") if self.port else ("mnt", "pid")
        namespaces = {
            link: str(Path(link).readlink()) for link in (f"/proc/self/ns/{kind}" for kind in kinds)
        }
        orders = json.dumps([namespaces, sorted(map(str, hidden)), self.port, channel, command])
        launcher = Path(__file__).with_name("launcher.py").read_text("utf-8")
        return [*words, os.path.realpath(sys._base_executable), "-I", "-S", "-c", launcher, orders]  # pyright: ignore[reportAttributeAccessIssue]

    def _mounts(self, hidden: set[Path]) -> Iterator[str]:
        shown = {path for path in _outermost(self._shown) if not _is_within(path, hidden)}
        # What a program writes beside its code would be lost in silence, so that must fail, also under /tmp.
        under_tmp = {str(path.parents[-3]) for path in shown if Path("/tmp") in path.parents[1:]}
        for folder in under_tmp:
            yield from ("--tmpfs", folder)
        for path in sorted(shown):
            yield from ("--ro-bind", str(path), str(path))
        for link, target in self._links.items():
            if not _is_within(link, shown):
                yield from ("--symlink", str(target), str(link))
        for path in sorted(hidden):
            if _is_within(path, shown) and path.exists():
                yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
        for folder in under_tmp:
            yield from ("--remount-ro", folder)

    @cached_property
    def _hidden_in_tasks(self) -> set[Path]:
        """Found at the first task, when the run's own log exists."""
        return self._hidden()

    def _hidden(self) -> set[Path]:
        """The system and the installed packages are too large to search, unless the user works in them."""
        searched = {*self._granted, *filter(Path.is_file, self._shown)}
        if _is_within(Path.cwd(), self._shown):
            searched.add(Path.cwd())
        found = [*driftlab_itself(self._shown), *(each for path in searched for each in hidden_in(path))]
        return _outermost({path.resolve() for path in found if os.path.exists(path)})

    def _resolved(self, path: Path) -> Path:
        """The real path. The links on the way are noted, since the sandbox needs them too."""
        real = Path("/")
        for part in path.parts[1:]:
            real = real.parent if part == ".." else real / part
            if real.is_symlink():
                self._links[real] = real.readlink()
                real = self._resolved(real.parent / real.readlink())
        return real


def _passed_variables(settings: Settings) -> dict[str, str]:
    passed = {
        name: value
        for name, value in os.environ.items()
        if _HARMLESS.fullmatch(name) or (settings.allow_network and _FOR_THE_NETWORK.fullmatch(name))
    }
    for name in settings.allow_env:
        if (value := variable(name)) is None:
            raise InputError(f"--allow-env: {name} is not set in the environment or in .env.")
        passed[name] = value
    return passed


def _is_within(path: Path, folders: set[Path]) -> bool:
    return not folders.isdisjoint([path, *path.parents])


def _outermost(paths: Iterable[Path]) -> set[Path]:
    paths = set(paths)
    return {path for path in paths if paths.isdisjoint(path.parents)}
