"""Commands in which a model helps to write specs: draft, review."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import exit_status, options
from ..display.console import note, say, say_json

if TYPE_CHECKING:
    from ....runtime.commands.draft import SpecDraft, SpecDrafter

model = click.option("--model", required=True, metavar="PROFILE", help="The model's YAML profile.")
log = click.option(
    "--log", default="drafts.db", show_default=True, metavar="FILE", help="Where calls are kept."
)


@click.command()
@click.argument("subjects", metavar="SUBJECT...", nargs=-1, required=True)
@model
@click.option("-o", "--output", default=".", metavar="DIR", help="Where to write.  [default: here]")
@options.protocol
@click.option(
    "--repairs", type=click.IntRange(0, 20), default=3, show_default=True, help="Tries at compiling."
)
@options.prompts
@log
@options.as_json
def draft(
    subjects: tuple[str, ...], protocol: str, repairs: int, output: str, as_json: bool, **given: Any
) -> None:
    """Have a model write, repair and review a spec for each subject.

    The same command again resumes: no recorded call is made twice.
    """
    named: dict[str, str] = {}
    for subject in dict.fromkeys(subjects):
        name = _name(subject)
        while name in named:
            name += f"_{len(named) + 1}"
        named[name] = subject
    drafts, drafter = _work(lambda drafter: drafter.draft(named, protocol, repairs), **given)
    _report(drafts, [_save(each, Path(output)) for each in drafts], drafter, as_json)


@click.command()
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@model
@options.prompts
@log
@options.as_json
def review(specs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Have a model review a spec's sense: units, directions, the order of actions, the change."""
    from .... import compiler
    from ....compiler.datasets.resolve import locate
    from ....compiler.spec import Spec

    paths = {spec: locate(spec)[0] for spec in specs}
    for path in paths.values():
        compiler.check(path)
    texts = {name: Spec(path).text for name, path in paths.items()}
    reviews, drafter = _work(lambda drafter: drafter.review(texts), **given)
    _report(reviews, list(paths.values()), drafter, as_json)


def _name(subject: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", subject).lower())
    name = "_".join(word for word in words if word not in ("a", "an", "the", "of"))[:40].rstrip("_")
    return name if "_" in name and name.isidentifier() else f"draft_{name}".rstrip("_")


def _work(
    job: Callable[[SpecDrafter], list[SpecDraft]], model: str, log: str, prompts: str | None
) -> tuple[list[SpecDraft], SpecDrafter]:
    from ....runtime.commands.draft import SpecDrafter
    from ..display.progress import ProgressBar

    with ProgressBar() as bar:
        drafter = SpecDrafter(model, log, prompts, bar)
        return job(drafter), drafter


def _save(draft: SpecDraft, folder: Path) -> Path | None:
    """Only what compiles gets the ending `.drift`, and a file with other content is never replaced."""
    from ....compiler import InputError

    if draft.status == "unfinished":
        return None
    ending, content = ".rejected.txt" if draft.status == "rejected" else ".drift", draft.text.encode()
    path, copies = folder / f"{draft.name}{ending}", 1
    try:
        while path.exists() and path.read_bytes() != content:
            copies += 1
            path = folder / f"{draft.name}-{copies}{ending}"
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}. The draft is safe in the log."
        ) from None
    return path


def _report(
    drafts: Sequence[SpecDraft], paths: Sequence[Path | None], drafter: SpecDrafter, as_json: bool
) -> None:
    from ....eventlog.wording import counted
    from ...formatting import spending_text

    entries = [
        {
            "name": d.name,
            "status": d.status,
            "file": path and str(path),
            "concerns": d.concerns,
            "problem": d.problem or None,
        }
        for d, path in zip(drafts, paths, strict=True)
    ]
    if as_json:
        say_json({"schema": 1, "specs": entries, "usage": drafter.usage})
    else:
        for each, path in zip(drafts, paths, strict=True):
            say(f"{path or each.name}: {each.status}")
            for concern in each.concerns:
                say(f"  {concern.where} ({concern.aspect}): {concern.problem}")
            if each.problem:
                note(each.problem)
        note(f"{counted(drafter.usage.calls, 'new call')}, cost {spending_text(drafter.usage)}.")
    if any(each.status == "unfinished" for each in drafts):
        note("Not finished. Run the same command again to go on.")
    if any(each.status != "accepted" for each in drafts):
        raise click.exceptions.Exit(exit_status.INCOMPLETE)
