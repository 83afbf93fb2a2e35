"""What a person can ask of `run`: as flags, as a YAML file, or as keywords in Python.

The options of all protocols are fields here. A protocol's own are known only once the source is compiled,
so they are kept as they were given until `settings` checks them against that protocol's `Settings`.
"""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from ...compiler.errors import InputError, suggest
from ...compiler.language.spec_text import override_lines
from . import plugins, registry
from .arguments import GivenArguments
from .model_profile import ModelProfile, load_profile
from .settings import Settings
from .settings_file import read_model


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _text_for_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _infinite_for_none(value: Any) -> Any:
    return math.inf if isinstance(value, str) and value.lower() == "none" else value


def _seeds(value: Any) -> Any:
    if isinstance(value, bool):  # YAML reads `yes` so, and pydantic would take it for 1
        raise ValueError("write a number, not true or false.")
    return list(value) if isinstance(value, range) else _listed(value)


def _variants(given: Any) -> list[tuple[str, ...]]:
    """The overrides of each variant of a spec.

    Values for different paths apply together, and those for one path are alternatives. So are the items of
    a list of mappings or of lists.
    """
    if isinstance(given, list | tuple) and any(isinstance(each, Mapping | list | tuple) for each in given):
        return [variant for each in given for variant in _variants(each)]
    by_path: dict[str, list[str]] = {}
    for line in override_lines(given):
        by_path.setdefault(line.partition("=")[0].strip(), []).append(line)
    return list(itertools.product(*by_path.values()))


FilePath = Annotated[str, BeforeValidator(_text_for_path)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Cap = Annotated[float, Field(gt=0, allow_inf_nan=True), BeforeValidator(_infinite_for_none)]
"""US dollars. An infinite one lifts the cap that a log or a file has set."""
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
"""One name, or several."""

_OPTIONAL_ROLES = ("method", "judge", "responder")
_NOT_GIVEN = (None, (), [])


class AgentChoice(NamedTuple):
    """Who plays one run: an agent, a model, or a plug-in with its model."""

    label: str
    agent: str | None
    model: ModelProfile | None


class _CommonOptions(BaseModel):
    """`docs/running.md` describes each. In Python, `agent` and `method` may be classes."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, hide_input_in_errors=True)

    log: FilePath = "runs.db"
    name: str | None = None
    agent: Names = ()
    model: Annotated[tuple[FilePath, ...], BeforeValidator(_listed)] = ()
    agent_command: str | None = None
    agent_timeout: float | None = Field(default=None, gt=0)
    extra_model: Annotated[tuple[FilePath, ...], BeforeValidator(_listed)] = ()
    agent_args: GivenArguments = {}
    method_args: GivenArguments = {}
    judge: FilePath | None = None
    responder: FilePath | None = None
    prompts: FilePath | None = None
    episodes: Count | None = None
    limit: Count | None = None
    repeats: int = Field(default=1, ge=1, le=10_000)
    shard: str | None = None
    cluster: str | None = None
    concurrency: int | None = Field(default=None, ge=1, le=10_000)
    max_cost: Cap | None = None
    max_total_cost: Cap | None = None

    _read_from: dict[str, Path] = {}
    """The config file, for each option that came from it."""

    @classmethod
    def gather(cls, keywords: Mapping[str, Any], config: str | os.PathLike[str] | None = None) -> Self:
        """Keywords, over the settings of a file. Paths in the file start from its folder."""
        given = _anchored(keywords, Path())
        from_file = {}
        if config is not None:
            written = read_model(Path(config), cls).model_dump(exclude_unset=True)
            from_file = _anchored(written, Path(config).parent)
        try:
            options = cls.model_validate(from_file | given)
        except ValidationError as failure:
            raise _invalid(failure) from None
        if config is not None:
            options._read_from = dict.fromkeys(from_file.keys() - given.keys(), Path(config))
        return options


class Options(_CommonOptions):
    """Those of runs that differ only in who plays."""

    method: str | None = None
    seed: Seed = 0
    set: Annotated[tuple[str, ...], BeforeValidator(override_lines)] = ()

    @property
    def own_options(self) -> dict[str, Any]:
        """What was given for the protocol, unchecked."""
        return self.model_extra or {}

    def given_besides(self, *expected: str) -> list[str]:
        """The options of `run` that were given though the caller has no use for them."""
        return sorted(self.model_fields_set.difference(expected, self.own_options))

    def settings(self, kind: type[Settings], protocol: str) -> dict[str, Any]:
        """The settings that were given, other than who plays. `kind` is the protocol's `Settings`."""
        for role in _OPTIONAL_ROLES:
            if getattr(self, role) is not None and role not in kind.uses:
                raise InputError(f"--{role} does not apply to the {protocol} protocol.")
        if self.method_args and "method" not in kind.uses:
            raise InputError(f"--method-arg does not apply to the {protocol} protocol.")
        as_given = {"method", "agent_args", "method_args", "agent_timeout", "seed", "concurrency", "max_cost"}
        settings = self.model_dump(include=as_given, exclude_unset=True)
        for role in ("judge", "responder"):
            if path := getattr(self, role):
                settings[role] = load_profile(path)
        if self.extra_model:
            settings["extra_models"] = self.extra_models()
        return settings | self._checked_own_options(kind, protocol)

    def extra_models(self) -> dict[str, ModelProfile]:
        """Each is named after its file."""
        profiles = {Path(path).stem: load_profile(path) for path in self.extra_model}
        if len(profiles) < len(self.extra_model):
            raise InputError(
                "Two extra models would have one name. Give their profiles different file names."
            )
        return profiles

    def _checked_own_options(self, kind: type[Settings], protocol: str) -> dict[str, Any]:
        given = dict(self.own_options)
        for name in given:
            if name not in kind.own_options():
                self._locate_in_file(name, kind)
                hint = suggest(name, [*Options.model_fields, *kind.own_options()])
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} does not apply to the {protocol} protocol. {hint}")
        for name in kind.files & given.keys():
            if isinstance(given[name], str | os.PathLike):
                folder = self._read_from[name].parent if name in self._read_from else Path()
                given[name] = str(Path(_under(folder, given[name])).resolve())
        try:
            return kind.model_validate(given).model_dump(include=set(given))
        except ValidationError as failure:
            self._locate_in_file(str(failure.errors()[0]["loc"][0]), kind)
            raise _invalid(failure) from None

    def _locate_in_file(self, name: str, kind: type[Settings]) -> None:
        """If a faulty option came from a file, read that again with all fields, for an error with a line."""
        if name in self._read_from:
            fields = {own: kind.model_fields[own] for own in kind.own_options() if own != "mode"}
            typed: dict[str, Any] = {own: (field.annotation, field) for own, field in fields.items()}
            read_model(self._read_from[name], create_model("Options", __base__=_KnownOptions, **typed))

    def agent_choices(self, protocol: str) -> list[AgentChoice]:
        """Who plays each run: every agent with every model."""
        models = [(Path(path).stem, load_profile(path)) for path in self.model]
        agents = [*self.agent, self.agent_command] if self.agent_command else self.agent
        if not agents:
            return [AgentChoice(label, None, profile) for label, profile in models]
        if not models:
            return [AgentChoice(plugins.label(agent), agent, None) for agent in agents]
        choices = []
        for agent in agents:
            if registry.find("agent", protocol, agent).is_built_in:
                raise InputError(f"The agent `{agent}` uses no model. Give --agent or --model, not both.")
            for label, profile in models:
                choices.append(AgentChoice(f"{plugins.label(agent)}-{label}", agent, profile))
        return choices

    def share(self) -> tuple[int, int]:
        """Which of how many shards to play. Counting them from 0 or from 1 covers all alike."""
        if self.shard is None:
            return 0, 1
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", self.shard.strip())
        number, count = (int(match[1]), int(match[2])) if match else (0, 0)
        if count == 0 or number > count:
            raise InputError(f"--shard takes I/N, such as 2/8, with I at most N. `{self.shard}` is not that.")
        return (number - 1) % count, count


class Experiment(_CommonOptions):
    """What `run` is asked for. Each of these options may have several values, which make a product."""

    source: Annotated[tuple[FilePath, ...], BeforeValidator(_listed)] = ()
    method: Names = ()
    mode: Annotated[tuple[str | int | float, ...], BeforeValidator(_listed)] = ()
    seed: Annotated[tuple[Seed, ...], BeforeValidator(_seeds)] = ()
    set: Annotated[tuple[tuple[str, ...], ...], BeforeValidator(_variants)] = ()

    def combinations(self) -> Iterator[Options]:
        """The options for each method, mode, set of overrides and seed."""
        values = {"method": self.method, "mode": self.mode, "set": self.set, "seed": self.seed}
        axes = {name: dict.fromkeys(listed) for name, listed in values.items() if listed}
        given = self.model_fields_set - {"source", *values}
        common = {name: value for name, value in self if name in given}
        for combination in itertools.product(*axes.values()):
            options = Options.model_validate(common | dict(zip(axes, combination, strict=True)))
            options._read_from = self._read_from
            yield options


class _KnownOptions(Experiment, extra="forbid"):
    pass


def _invalid(failure: ValidationError) -> InputError:
    error = failure.errors()[0]
    cause = error["msg"].removeprefix("Value error, ").rstrip(".")
    return InputError(f"The option `{error['loc'][0]}` is not valid: {cause}.")


def _anchored(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The options that were given, with their paths starting from `folder`."""
    anchored = {}
    for name, value in options.items():
        if value in _NOT_GIVEN:
            continue
        match name:
            case "log" | "prompts" | "judge" | "responder":
                anchored[name] = _under(folder, value)
            case "model" | "extra_model":
                anchored[name] = [_under(folder, path) for path in _listed(value)]
            case "agent":
                anchored[name] = [plugins.reference(agent, folder) for agent in _listed(value)]
            case "agent_command":
                anchored[name] = plugins.command_reference(value, folder)
            case "source":
                anchored[name] = [_source_under(folder, source) for source in _listed(value)]
            case "method" if isinstance(value, list | tuple):
                anchored[name] = [plugins.reference(method, folder) for method in value]
            case "method":
                anchored[name] = plugins.reference(value, folder)
            case _:
                anchored[name] = value
    return anchored


def _source_under(folder: Path, source: str) -> str:
    """A bundled name stays as it is, unless a file or folder is called so."""
    path = _under(folder, source)
    before_name = path.rpartition(":")[0] if ":" in source else path
    if os.path.exists(path) or os.path.exists(before_name) or ".drift" in source:
        return path
    return source


def _under(folder: Path, path: Any) -> Any:
    if not isinstance(path, str | os.PathLike):
        return path  # validation will refuse it
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for an unknown user)
