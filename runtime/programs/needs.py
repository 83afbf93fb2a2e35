"""What a program needs in order to run: the system, its interpreter with its packages, and its own code."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from ...compiler.errors import InputError
from ..config.own_code import INTERPRETER, is_script, modules_called, own_code

_OF_AN_INSTALLATION = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg")
_OF_A_SYSTEM = (*_OF_AN_INSTALLATION, "share")
_OF_CONDA = (*_OF_A_SYSTEM, "etc", "ssl")
_SYSTEMS = ("/", "/usr", "/usr/local", "/home/linuxbrew/.linuxbrew")
_ELSEWHERE = ("/nix/store", "/home/linuxbrew/.linuxbrew/Cellar", "/home/linuxbrew/.linuxbrew/opt")
# The rest of /etc can hold passwords and private keys.
_OF_ETC = re.compile(
    r"ld\.so.*|alternatives|localtime|passwd|group|hosts|nsswitch\.conf|resolv\.conf|os-release|mime\.types"
    r"|fonts|ca-certificates|python.*|java.*"
)
_CERTIFICATES = ("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
_FOR_JAVASCRIPT = ("node_modules", "package.json")
_WORD = re.compile(r"[\w.+-]+")
_ASK_PYTHON = """
import importlib.metadata as metadata, json, site, sys, urllib.parse as url
origins = [json.loads(each.read_text("direct_url.json") or "{}") for each in metadata.distributions()]
editable = [each["url"] for each in origins if each.get("dir_info", {}).get("editable")]
roots = [*filter(None, sys.path), *(url.unquote(url.urlsplit(each).path) for each in editable)]
print(json.dumps([sys.executable, [sys.prefix, sys.base_prefix], site.getuserbase(), roots]))
"""


class Needs:
    """The `paths` that a command needs to see, and the `variables` with which it finds them."""

    def __init__(self, command: Sequence[str]) -> None:
        self.paths: set[Path] = {*_system(), *_installation(Path(sys.base_prefix))}  # for the launcher
        self.variables = {"PATH": os.environ.get("PATH", os.defpath)}
        self._import_roots: list[Path] = []
        self._followed: set[Path] = set()
        self._commands = _installed_commands()

        named = [Path(word.rpartition("=")[2]) for word in command] + list(map(Path, command))
        self._follow_command(command[0])
        self._follow_commands_in(" ".join(command[1:]))
        for flag, module in pairwise(command):
            for root in self._import_roots if flag == "-m" else ():
                named += modules_called(root, module.partition(".")[0])
        for path in own_code([*named, *self._followed], self._import_roots):
            self._follow(path)

    def _follow_commands_in(self, text: str) -> None:
        """A script can start whatever it names that is on the PATH."""
        for name in sorted(self._commands.intersection(_WORD.findall(text))):
            self._follow_command(name)

    def _follow_command(self, name: str) -> None:
        if found := shutil.which(name):
            self._follow(Path(found).absolute())

    def _follow(self, path: Path) -> None:
        if path in self._followed:
            return
        self._followed.add(path)
        real = path.resolve()
        if re.fullmatch(r"python[\d.]*", path.name) and os.access(path, os.X_OK):
            self._follow_python(path)
            return
        self.paths.add(path)
        is_installed = INTERPRETER.fullmatch(real.name) or (real.parent.parent / "conda-meta").is_dir()
        if is_installed and real.parent.name == "bin":
            self.paths.update(_installation(real.parents[1]))
        if "node_modules" in real.parts or real.suffix in (".js", ".mjs", ".cjs", ".ts"):
            self.paths.update(folder / name for folder in real.parents for name in _FOR_JAVASCRIPT)
        if is_script(real):
            text = real.read_text("utf-8", "replace")
            if interpreter := re.match(r"#!\s*(\S+)", text):
                self._follow_command(interpreter[1])
            self._follow_commands_in(text)

    def _follow_python(self, path: Path) -> None:
        """It is asked, since it may be a shim, and may have packages in the user's home or in a checkout."""
        asked = subprocess.run(
            [path, "-c", _ASK_PYTHON], capture_output=True, text=True, cwd="/", check=False
        )
        if asked.returncode:
            raise InputError(f"--agent-command: {path} does not run: {asked.stderr.strip()[-500:]}")
        executable, prefixes, user_base, import_roots = json.loads(asked.stdout.splitlines()[-1])
        if executable != str(path):
            self.variables["PATH"] += os.pathsep + str(Path(executable).parent)
        self.variables["PYTHONUSERBASE"] = user_base
        self.paths.add(Path(executable))
        for prefix in prefixes:
            self.paths.update(_installation(Path(prefix)))
        for root in map(Path, import_roots):
            if root.name in ("site-packages", "dist-packages"):
                self.paths.add(root)
            elif self.paths.isdisjoint([root, *root.parents]):
                self._import_roots.append(root)


def _system() -> Iterator[Path]:
    yield from (Path(prefix, name) for prefix in _SYSTEMS for name in _OF_A_SYSTEM)
    yield from (path for path in Path("/etc").iterdir() if _OF_ETC.fullmatch(path.name))
    yield from map(Path, (*_ELSEWHERE, *_CERTIFICATES, "/sys/devices/system/cpu"))


def _installation(prefix: Path) -> list[Path]:
    """Only its usual folders, since a project may stand beside them."""
    return [
        prefix / name for name in (_OF_CONDA if (prefix / "conda-meta").is_dir() else _OF_AN_INSTALLATION)
    ]


def _installed_commands() -> set[str]:
    """Those on the PATH that may lead out of the system's folders."""
    folders = (
        Path(name) for name in os.get_exec_path() if name not in ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
    )
    return {path.name for folder in folders if os.access(folder, os.R_OK) for path in folder.glob("*")}
