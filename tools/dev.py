"""Set up a checkout and work in it, with nothing but Python 3.11 or later.

    python3 tools/dev.py demo            install, and run the demo
    python3 tools/dev.py test [ARGS...]  run the tests; arguments go to pytest
    python3 tools/dev.py lint            ruff on all code, pyright on the source
    python3 tools/dev.py wheel           build a wheel, and try it outside the checkout
    python3 tools/dev.py generate        write docs/reference.md and specs/index.json again
    python3 tools/dev.py bench [ARGS...] measure speed, memory and growth; --help says how

Each makes the virtual environment `.venv` first, if it is missing or out of date.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"


def program(venv: Path, name: str) -> Path:
    return venv / "Scripts" / f"{name}.exe" if os.name == "nt" else venv / "bin" / name


def call(*command: str | Path, cwd: Path = ROOT) -> None:
    if status := subprocess.call(command, cwd=cwd):
        sys.exit(status)


def pip(venv: Path, *arguments: str | Path) -> None:
    call(program(venv, "python"), "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def install(extra: str = "") -> None:
    """Install the checkout with an extra, unless that was done for this very `pyproject.toml`."""
    stamp = VENV / f"installed-{extra or 'base'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV} ...", file=sys.stderr, flush=True)
    if not program(VENV, "pip").exists():
        call(sys.executable, "-m", "venv", "--clear", VENV)
    pip(VENV, "install", "--editable", f".[{extra}]" if extra else ".")
    stamp.write_text(wanted)


def demo(*arguments: str) -> None:
    install()
    call(program(VENV, "driftlab"), "demo", *arguments, cwd=Path.cwd())
    activate = VENV / "Scripts" / "activate" if os.name == "nt" else f". {VENV / 'bin' / 'activate'}"
    print(f"\nTo have `driftlab` on your path: {activate}", file=sys.stderr)


def test(*arguments: str) -> None:
    install("test")
    call(
        program(VENV, "python"),
        "-m",
        "pytest",
        *(arguments or ("-q", "-n", "logical", "--maxprocesses", "4")),
    )


def lint() -> None:
    install("lint")
    call(program(VENV, "ruff"), "check")
    call(program(VENV, "ruff"), "format", "--check")
    call(program(VENV, "pyright"))


def bench(*arguments: str) -> None:
    install("test")
    call(program(VENV, "python"), "-m", "tests.benchmarks", *arguments)


def generate() -> None:
    install("test")
    for module, function in (
        ("compiler.datasets.bundled", "write_index"),
        ("tools.editor.reference", "write_page"),
    ):
        call(program(VENV, "python"), "-c", f"from driftlab.{module} import {function}; {function}()")


def wheel() -> None:
    """A user's install has no checkout to fall back on, so it shows what the packaging leaves out."""
    with tempfile.TemporaryDirectory() as folder:
        scratch, venv = Path(folder), Path(folder, "venv")
        shutil.copytree(
            ROOT, scratch / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.db")
        )
        call(sys.executable, "-m", "venv", venv)
        pip(venv, "wheel", "--no-deps", "--wheel-dir", scratch, scratch / "source")
        shutil.rmtree(scratch / "source")
        pip(venv, "install", "--no-compile", *scratch.glob("*.whl"))
        commands = ["list", "demo --log demo.db", "replay demo.db", "report demo.db -o demo.html"]
        for protocol in ("explore", "serve", "clarify"):
            commands.append(f"new my_{protocol} --protocol {protocol}")
            commands.append(f"run my_{protocol}.drift --agent oracle --name {protocol} --limit 2")
        for command in commands:
            call(program(venv, "driftlab"), *command.split(), cwd=scratch)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python meets first
        sys.exit(f"driftlab needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    commands = {command.__name__: command for command in (demo, test, lint, generate, wheel, bench)}
    name, *arguments = sys.argv[1:] or [""]
    if name not in commands or (arguments and name in ("lint", "generate", "wheel")):
        print(__doc__, file=sys.stderr)
        sys.exit(0 if name in ("-h", "--help") else 2)
    try:
        commands[name](*arguments)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
