"""Where a run lies in an experiment, so that nobody has to parse that out of its name."""

from __future__ import annotations

from contextlib import suppress
from pathlib import PureWindowsPath

from msgspec import Struct

from ..store.reader import Damaged, Log, Run

SECRET = "secret"


def shown_seed(seed: int) -> int | str:
    """A seed of more than 64 bits is a secret one, which stays in the log."""
    return SECRET if seed >> 64 else seed


class Coordinates(Struct, frozen=True):
    """What a run was not given is None."""

    source: str
    model: str | None
    """As its provider knows it."""
    profile: str | None
    """The name of the model's profile, which tells two settings of one model apart."""
    method: str | None
    mode: str | None
    seed: int | str
    overrides: tuple[str, ...]
    """Each `--set PATH=VALUE`."""


class _StoredSpec(Struct):
    overrides: tuple[str, ...] = ()


def coordinates(log: Log, run: Run) -> Coordinates:
    settings, spec = run.settings, _StoredSpec()
    if run.started.spec:
        with suppress(Damaged):  # Scores need only judgements. It is `replay` that reports damage.
            spec = log.load(run.started.spec, _StoredSpec)
    model, method = settings.get("model"), settings.get("method")
    mode = settings.get("mode")
    return Coordinates(
        source=source_label(run.started.source),
        model=model["model"] if model else None,
        profile=run.started.profile or None,
        method=method and method.rpartition(":")[2],  # a plug-in's name, without its file
        mode=None if mode is None else str(mode),
        seed=shown_seed(run.seed),
        overrides=spec.overrides,
    )


def source_label(source: str) -> str:
    """`specs/loans.drift:test` as `loans:test`, wherever it was run from. A name is not said twice."""
    path, _, split = source.rpartition(":")
    name = PureWindowsPath(path).name.removesuffix(".drift")  # it splits at either kind of slash
    if name in ("", split):
        return split
    return f"{name}:{split}"
