"""Release 1.0, installed beside today's code, so that one run measures both."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

import click

RELEASE = "release 1.0"

_COMMIT = "e1e4cb5797949c6ba9d1b2a5413ce2623e84674d"
_REPOSITORY = Path(__file__).parents[2]


def install_release(cache: Path) -> Path:
    """Release 1.0's `driftlab` command, from a virtual environment of its own. It is made the first time."""
    venv = cache.resolve() / "driftlab-1.0"
    done = venv / "installed"
    if not done.exists():
        source = venv / "source.tar"
        archive = _archive()
        click.echo(f"Installing {RELEASE} into {venv} ...", err=True)
        _run(sys.executable, "-m", "venv", "--clear", venv)
        source.write_bytes(archive)
        _run(venv / "bin" / "pip", "install", "--quiet", source)
        done.touch()
    return venv / "bin" / "driftlab"


def _archive() -> bytes:
    """The release's files, from the history of the repository that this file is in."""
    if shutil.which("git"):
        archived = subprocess.run(["git", "-C", _REPOSITORY, "archive", _COMMIT], capture_output=True)
        if archived.returncode == 0:
            return archived.stdout
    raise click.ClickException(
        f"This part compares with {RELEASE}, which is installed from commit {_COMMIT[:7]}, "
        f"and git does not find that in {_REPOSITORY}. "
        "Run the benchmark from a clone with the whole history, or choose other parts with --only."
    )


def _run(*command: str | Path) -> None:
    if subprocess.call(command, stdout=sys.stderr):  # standard output is for the figures
        raise click.ClickException(f"Could not install {RELEASE}: `{' '.join(map(str, command))}` failed.")
