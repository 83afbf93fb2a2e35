"""Checking all that a file declares, as `driftlab check` and the language server do."""

from __future__ import annotations

from pathlib import Path

from .episode import BaseEpisode
from .language.diagnostics import Report, SourceFile, Span
from .language.spec_text import Overrides, SpecText
from .scenario import SampleKey
from .spec import Spec


def check(source: str | Path | SpecText, seed: int = 0, *, set: Overrides = ()) -> list[BaseEpisode]:
    """Check all that a file declares, run its examples, and return a trial episode of each scenario.

    Args:
        source: The path of a `.drift` file, or the text of one and of all that it uses.
        seed: The seed of the trial episodes, and of whatever an example leaves open.
        set: Attributes to change in each scenario, as for `compile`.

    Raises:
        SpecError: With every error that one pass can find. Warnings are issued as `SpecWarning`.
    """
    spec = Spec(source if isinstance(source, SpecText) else Path(source), set)
    return [trial for trial in check_spec(spec, seed).values() if trial]


def check_spec(spec: Spec, seed: int = 0, *, draw: bool = True) -> dict[str, BaseEpisode | None]:
    """Each scenario that can be played, with its trial episode. Without `draw`, no example is run either."""
    report = Report()
    trials: dict[str, BaseEpisode | None] = {}
    for name in scenarios_to_check(spec, report):
        with report.gathering():
            spec.check([name])
            spec.warn(name)
            if not spec.is_base(name):
                trials[name] = _trial(spec, name, seed, report) if draw else None
    report.raise_if_any()
    return trials


def scenarios_to_check(spec: Spec, report: Report) -> list[str]:
    """The file's own scenarios, and those of its datasets. Errors in the datasets go to the report."""
    scenarios, datasets = spec.names("scenario", own=True), spec.names("dataset", own=True)
    if not scenarios and not datasets:
        start = Span(SourceFile(spec.file_name, spec.text.files[spec.text.entry]), 0, 0)
        hint = "`driftlab new NAME` writes a starter."
        report.error("missing", start, "this file declares no scenario", hint)
    for dataset in datasets:
        with report.gathering():
            scenarios += [name for recipe in spec.recipes(dataset) for name in recipe.scenarios]
    return list(dict.fromkeys(scenarios))


def _trial(spec: Spec, name: str, seed: int, report: Report) -> BaseEpisode:
    with report.gathering():
        spec.scenario(name).examine(seed)
    episode = spec.scenario(name).sample(SampleKey(seed, name, None, 0))
    spec.warn(name, episode)
    return episode
