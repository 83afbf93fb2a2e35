"""Commands that find a spec's mistakes: check, and lsp for an editor."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import exit_status, options
from ..display.console import note, say, say_json

if TYPE_CHECKING:
    from ....compiler import BaseEpisode, Diagnostic
    from ....compiler.language.loader import SpecFiles

_POLL_SECONDS = 0.2


@click.command()
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@click.option("--no-draw", is_flag=True, help="Only read the spec: run no example and sample no episode.")
@click.option("--watch", is_flag=True, help="Check again whenever a spec, or a file that it reads, is saved.")
@options.seed
@options.overrides
@options.as_json
def check(
    specs: tuple[str, ...], no_draw: bool, watch: bool, seed: int, set: tuple[str, ...], as_json: bool
) -> None:
    """Report a spec's errors and warnings, run its examples and sample a trial episode."""
    from ....compiler.datasets.resolve import locate
    from ....compiler.language.loader import SpecFiles

    command = _CheckCommand([(spec, locate(spec)[0]) for spec in specs], seed, set, not no_draw, as_json)
    if watch:
        with suppress(KeyboardInterrupt):
            command.watch()
    elif not command.run(SpecFiles()):
        raise click.exceptions.Exit(exit_status.ERROR)


@dataclass(frozen=True)
class _CheckCommand:
    specs: Sequence[tuple[str, Path]]
    """Each as the user gave it, with its file."""
    seed: int
    overrides: tuple[str, ...]
    draw: bool
    as_json: bool

    def watch(self) -> None:
        """The files are polled, which works on any file system and for any way of saving."""
        from ....compiler import InputError
        from ....compiler.language.loader import SpecFiles

        while True:
            files = SpecFiles()
            try:
                self.run(files)
            except InputError as error:
                note(f"error: {error}")
            note(f"Checked at {time.strftime('%H:%M:%S')}. Waiting for a change; Ctrl-C stops.\n")
            while not files.have_changed():
                time.sleep(_POLL_SECONDS)
            time.sleep(_POLL_SECONDS)  # An editor may save in several steps.

    def run(self, files: SpecFiles) -> bool:
        """Check each spec and print what is found. True if none has an error."""
        from ....compiler import SpecError, SpecWarning
        from ....compiler.spec import Spec, check_spec
        from ....eventlog.wording import counted

        errors: list[Diagnostic] = []
        warned: list[Diagnostic] = []
        scenarios = []
        for given, path in self.specs:
            with warnings.catch_warnings(record=True) as caught:
                try:
                    spec = Spec(path, self.overrides, files)
                    trials = check_spec(spec, self.seed, draw=self.draw)
                except SpecError as error:
                    errors += error.diagnostics
                    spec, trials = None, {}
            for warning in (each.message for each in caught):
                if isinstance(warning, SpecWarning):
                    warned.append(warning.diagnostic)
                if not self.as_json:
                    note(str(warning))
            for name, trial in trials.items():
                certificate = trial.certificate if trial else None
                scenarios.append({"file": given, "scenario": name, "certificate": certificate})
            if spec and not self.as_json:
                self._say_ok(given, {name: spec.protocol(name) for name in trials}, trials)
        if self.as_json:
            say_json({"schema": 1, "diagnostics": errors, "warnings": warned, "scenarios": scenarios})
        elif errors:
            note(f"{SpecError(errors)}\n\n{counted(len(errors), 'error')}.")
        return not errors

    def _say_ok(self, given: str, protocols: dict[str, str], trials: dict[str, BaseEpisode | None]) -> None:
        from ....compiler.episode import UNMET

        verdict = "ok" if self.draw else "ok, with nothing drawn"
        playable = ", ".join(f"{name} ({protocol})" for name, protocol in protocols.items())
        playable = playable or "nothing to play: a scenario with no `timeline` is only a base"
        say(f"{given}: {verdict}: {playable}")
        for name, trial in trials.items():
            if trial and trial.certificate.get(UNMET):
                note(f"{name} would not be certified. To see why: driftlab preview {given}")


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some editors pass it unasked.
def lsp() -> None:
    """Serve an editor over stdio: diagnostics, completion, hover and go to definition."""
    from ....compiler import InputError

    if find_spec("pygls") is None:
        raise InputError("The language server needs pygls. Install it with: pip install 'driftlab[lsp]'")
    from ...editor.server import SpecServer

    SpecServer().start_io()
