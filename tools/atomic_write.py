"""Writing a result to a file: whole or not at all, and never over a log."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..compiler import InputError
from ..compiler.files import scratch_folder

_BESIDE_A_LOG = ("", "-wal", "-shm")


@contextmanager
def saving(path: str | os.PathLike[str], logs: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Gives a scratch file to write, which takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(path))
    own = (f"{os.path.realpath(log)}{suffix}" for log in logs for suffix in _BESIDE_A_LOG)
    if any(_same(target, name) for name in own):
        raise InputError(f"{path}: is the log itself. Write to another file.")
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(f"{path}: is a folder or a device. Name a file.")
    try:
        with scratch_folder(target.parent) as folder:
            scratch = Path(folder, target.name)
            yield scratch
            target.parent.mkdir(parents=True, exist_ok=True)
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from None


def _same(target: Path, other: str) -> bool:
    return str(target) == other or (
        os.path.exists(target) and os.path.exists(other) and target.samefile(other)
    )
