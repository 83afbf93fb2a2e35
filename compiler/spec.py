"""A spec file, loaded: its scenarios, checked on demand or all at once, and its datasets."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from msgspec import structs

from .encoding import decode_episode, encode_episode
from .episode import BaseEpisode
from .errors import closest
from .language import attributes
from .language.attributes import Attributes
from .language.blocks import Block
from .language.diagnostics import Diagnostic, Report, SourceFile, Span, SpecError, SpecWarning, spec_error
from .language.inheritance import flatten, gives_tasks, lineage, parse_override, with_overrides
from .language.loader import DATASET, SPLIT, SpecFiles, SplitAttributes, load
from .language.parser import parse
from .language.spec_text import Overrides, SpecText, override_lines
from .language.syntax import Declaration, Member, Name, Set, Statement
from .registry import compiler_of
from .scenario import SampleKey, Scenario


@dataclass(frozen=True)
class Recipe:
    """What to sample for one split. `episodes` is for each scenario; None leaves it to the scenario."""

    split: str | None
    scenarios: tuple[str, ...]
    episodes: int | None = None


class Spec:
    """A file and all that it uses.

    What a dataset declares beside its splits extends each of its scenarios. The result is the scenario
    `dataset.scenario`, so that an episode's `scenario` is all that a worker or a fork needs to find it again.
    `overrides` are `--set`s for each scenario that is played. They follow any that a stored text has.
    `files` reads what is not stored.
    """

    def __init__(
        self, origin: Path | SpecText, overrides: Overrides = (), files: SpecFiles | None = None
    ) -> None:
        self._module = load(origin, files)
        self.file_name = origin.entry if isinstance(origin, SpecText) else str(origin)
        self._checked: dict[str, Scenario | None] = {}
        self._warnings: dict[str, list[Diagnostic]] = {}
        self._warned: set[tuple[str, str, int, int]] = set()
        self._recipes: dict[str, list[Recipe]] = {}
        self._examined: set[str] = set()
        stored = origin.overrides if isinstance(origin, SpecText) else ()
        self.text = structs.replace(self._module.text, overrides=stored + override_lines(overrides))
        self._overrides = [parse_override(line) for line in self.text.overrides]

    def stored(self) -> SpecText:
        """What a log or a dataset keeps: of the data files, only the columns that checked scenarios read."""
        return self._module.data.narrowed(self.text)

    def names(self, kind: str, *, own: bool = False) -> list[str]:
        """The names of each `scenario` or `dataset` that the file can name, or declares itself."""
        if own:
            return [declared.label.id for declared in self._module.own if declared.kind.id == kind]
        return list(self._module.scenarios if kind == "scenario" else self._module.datasets)

    def member(self, dataset: str, name: str) -> str:
        """The name of a scenario as a dataset plays it."""
        return f"{dataset}.{name}" if self._amendments(dataset) else name

    def _amendments(self, dataset: str) -> tuple[Statement, ...]:
        return tuple(filter(_amends, self._module.datasets[dataset].body or ()))

    def _flat(self, name: str, report: Report | None = None) -> Declaration:
        report = Report() if report is None else report
        *datasets, plain = name.split(".")
        scenario = self._module.scenarios[plain]
        amended = [replace(scenario, body=self._amendments(dataset)) for dataset in datasets]
        flat = flatten(amended + lineage(scenario, self._module.scenarios), report)
        report.raise_if_any()
        return flat

    def protocol(self, name: str) -> str:
        kind = lineage(self._module.scenarios[name.rpartition(".")[2]], self._module.scenarios)[-1].type
        assert isinstance(kind, Name)
        return kind.id

    def is_base(self, name: str) -> bool:
        """Whether a scenario is only there to be extended."""
        return self._lack(name) is not None

    def _lack(self, name: str) -> str | None:
        """The kind of declaration whose absence makes a scenario a base, if it is one."""
        body = self._flat(name).body or ()
        kinds = {s.kind.id for s in body if isinstance(s, Declaration)}
        if "timeline" not in kinds:
            return "timeline"
        compiler = compiler_of(self.protocol(name))
        needed = compiler.task_keyword
        if needed in kinds or gives_tasks(body, compiler):
            return None
        # Short of one of these signs that it is meant, the gap is an error for the checker to report.
        extended = any(
            isinstance(s.type, Name) and s.type.id == name for s in self._module.scenarios.values()
        )
        if extended or kinds <= compiler.schedule_keywords:
            return needed
        return None

    def _checkable(self, name: str, report: Report) -> Declaration:
        """A base's timeline speaks of what it lacks, so it is checked in the scenarios that inherit it."""
        flat = self._flat(name, report)
        if not self.is_base(name):
            flat = with_overrides(flat, self._overrides, report)
            report.raise_if_any()
            return flat
        kept = (s for s in flat.body or () if not (isinstance(s, Declaration) and s.kind.id == "timeline"))
        return replace(flat, body=tuple(kept))

    def check(self, names: Iterable[str]) -> None:
        """Check scenarios, and raise the errors of all of them together."""
        report = Report()
        for name in names:
            with report.gathering():
                if name not in self._checked:
                    own, scenario = Report(), None
                    with own.gathering():
                        scenario = compiler_of(self.protocol(name)).check(self._checkable(name, own), own)
                    own.raise_if_any()
                    self._checked[name], self._warnings[name] = scenario, own.warnings
        report.raise_if_any()

    def inputs(self, name: str) -> Hashable:
        """All that the check of a scenario depends on. It stays equal when only other text is edited."""
        *datasets, plain = name.split(".")
        declarations = lineage(self._module.scenarios[plain], self._module.scenarios)
        declarations += (self._module.datasets[dataset] for dataset in datasets)
        spans = [declaration.span for declaration in declarations]
        texts = [(span.file.name, span.file.text[span.start : span.end]) for span in spans]
        data = [*self.text.data.items(), *self.text.workbooks.items()]
        return self.is_base(name), *texts, *data, *self.text.overrides

    def warnings(self, name: str) -> list[Diagnostic]:
        """Those that the text of a checked scenario gives cause for."""
        return self._warnings[name]

    def warn(self, name: str, episode: BaseEpisode | None = None) -> None:
        """Issue a checked scenario's warnings, with those that an episode of it gives cause for. Each once.

        Checking does not issue them, so that a worker or a fork that reads the spec again stays quiet.
        """
        found = self.warnings(name)
        if episode is not None:
            found = [*found, *compiler_of(episode.protocol).warnings(self._checked[name], episode)]
        for diagnostic in found:
            place = diagnostic.code, diagnostic.file, diagnostic.line, diagnostic.column
            if place not in self._warned:
                self._warned.add(place)
                warnings.warn(SpecWarning(diagnostic), stacklevel=2)

    def examine(self, name: str, seed: int) -> None:
        """Issue a scenario's warnings and run its examples, unless that has been done."""
        if name not in self._examined:
            self.warn(name)
            self.scenario(name).examine(seed)
            self._examined.add(name)

    def scenario(self, name: str) -> Scenario:
        """A checked scenario that can be sampled from."""
        self.check([name])
        scenario = self._checked[name]
        if scenario is None:
            raise self._only_a_base(name, self._flat(name).label)
        return scenario

    def recipes(self, dataset: str) -> list[Recipe]:
        """The splits of a dataset."""
        if dataset not in self._recipes:
            self._recipes[dataset] = self._read_recipes(dataset)
        return self._recipes[dataset]

    def _read_recipes(self, dataset: str) -> list[Recipe]:
        report, declared = Report(), self._module.datasets[dataset]
        own = tuple(statement for statement in declared.body or () if not _amends(statement))
        block = Block(replace(declared, body=own), report, DATASET.forms)
        block.read_or_default(Attributes)
        recipes = []
        for split in block.all("split"):
            with report.gathering():
                recipes.append(self._recipe(dataset, split, Block(split, report).read(SplitAttributes)))
        if not recipes and not report:
            report.error(
                "missing", block.owner.label.span, "this dataset has no split", f"Add `{SPLIT.example}`."
            )
        report.raise_if_any()
        return recipes

    def _recipe(self, dataset: str, split: Declaration, given: SplitAttributes) -> Recipe:
        names: list[str] = []
        for name in (name for listed in given.scenarios for name in self._scenarios_of(listed, dataset)):
            member = self.member(dataset, name.id)
            if self.is_base(member):
                raise self._only_a_base(member, name)
            if name.id in names:
                raise spec_error(
                    "duplicate", name.span, f"`{name.id}` is listed twice", "Raise `episodes` instead."
                )
            if names and self.protocol(name.id) != self.protocol(names[0]):
                message = (
                    f"`{name.id}` is {self.protocol(name.id)}, but `{names[0]}` is {self.protocol(names[0])}"
                )
                raise spec_error(
                    "mixed-protocols", name.span, message, "Give each protocol a split of its own."
                )
            names.append(name.id)
        if not names:
            raise spec_error("missing", split.label.span, "this split has no scenarios", "List at least one.")
        return Recipe(split.label.id, tuple(self.member(dataset, name) for name in names), given.episodes)

    def _scenarios_of(self, listed: Name | Member, dataset: str) -> list[Name]:
        """What an item of a split's list stands for. Only earlier datasets count, so there is no circle."""
        if isinstance(listed, Name):
            attributes.one_of(listed, self._module.scenarios, "a scenario")
            return [listed]
        earlier = list(takewhile(lambda name: name != dataset, self._module.datasets))
        other = attributes.one_of(listed.row, earlier, "an earlier dataset")
        splits = {str(recipe.split): recipe for recipe in self.recipes(other)}
        split = attributes.one_of(listed.field, splits, f"a split of `{other}`")
        return [Name(listed.span, name) for name in splits[split].scenarios]

    def _only_a_base(self, name: str, at: Name) -> SpecError:
        lack = self._lack(name)
        message = f"`{at.id}` has no {lack}, so it is only a base for other scenarios"
        return spec_error(
            "missing", at.span, message, f"Add a `{lack} {{ … }}`, or name a scenario that extends it."
        )

    def changed(self, episode: BaseEpisode, at: str, change: str) -> BaseEpisode:
        """An episode of this spec with the statements of one more change block in force from `at` on."""
        file = SourceFile("--change", change)
        whole = Span(file, 0, len(change))
        block = Declaration(whole, Name(whole, "change"), body=parse(file))
        scenario = self.scenario(episode.scenario)
        # Read again with its scenario, which supplies what its line may have left out.
        return scenario.change(decode_episode(episode.protocol, encode_episode(episode), scenario), at, block)


def _amends(statement: Statement) -> bool:
    """Whether a statement of a dataset is meant for its scenarios. A misspelt `split` is not."""
    if isinstance(statement, Set):
        return True
    return isinstance(statement, Declaration) and not closest(statement.kind.id, ["split"])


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
        spec.examine(name, seed)
    episode = spec.scenario(name).sample(SampleKey(seed, name, None, 0))
    spec.warn(name, episode)
    return episode
