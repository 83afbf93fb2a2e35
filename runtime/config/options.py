"""What a person can ask of a run. Flags, config files and Python's keywords all come from this one model.

A command takes the options that its function's signature names. A protocol's own are known only once the
source is compiled, so they are kept as they were given until `for_protocol` checks them.
"""

from __future__ import annotations

import inspect
import itertools
import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    create_model,
    model_validator,
)

from ...compiler.errors import InputError, suggest
from ...compiler.language.spec_text import override_lines
from . import plugins
from .model_profile import ModelProfile, is_model_name, load_profile, profile_name
from .settings import UNSEALING, Count, FilePath, Settings, SharedOptions, listed, option
from .settings_file import SettingError, read_model

F = TypeVar("F", bound=Callable[..., Any])

_MOST_VARIANTS = 1_000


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
    if math.prod(map(len, by_path.values())) > _MOST_VARIANTS:
        raise ValueError(f"its values make more than the limit of {_MOST_VARIANTS:,} combinations")
    return list(itertools.product(*by_path.values()))


def _source(given: Any, info: ValidationInfo) -> Any:
    """A bundled name stays as it is, unless a file or folder is called so."""
    if not isinstance(given, str):
        return given
    path = str((info.context or Path()) / os.path.expanduser(given))  # noqa: PTH111
    before_name = path.rpartition(":")[0] if ":" in given else path
    return path if os.path.exists(path) or os.path.exists(before_name) or ".drift" in given else given


def _profile(given: Any, as_path: Callable[[Any], str]) -> str:
    """A model's name stays as it is, unless a file is called so."""
    path = as_path(given)
    return given if is_model_name(given) and not os.path.isfile(path) else path


def _plugin(given: Any, info: ValidationInfo) -> str:
    return plugins.reference(given, info.context or Path())


def _command(given: Any, info: ValidationInfo) -> list[str]:
    """A program starts in an empty folder, so the files that it names get full paths."""
    words = shlex.split(given, posix=os.name != "nt") if isinstance(given, str) else map(str, listed(given))
    folder = info.context or Path()
    # A link is not followed: a virtual environment's Python is one.
    command = [str((folder / word).absolute()) if os.path.isfile(folder / word) else word for word in words]
    if not command:
        raise ValueError("it is empty")
    return command


def _not_a_flag(given: Any) -> Any:
    if isinstance(given, bool):  # YAML reads `yes` so, and pydantic would take it for 1
        raise ValueError("write a number, not true or false.")
    return given


def _goal(given: Any) -> Any:
    with suppress(ValueError, TypeError):
        if given in ("verdict", "end") or 0 < float(_not_a_flag(given)) < math.inf:
            return given
    raise ValueError("write `verdict`, `end`, or a width above 0 such as 0.2")


Several = BeforeValidator(listed)
Plugins = Annotated[tuple[Annotated[str, BeforeValidator(_plugin)], ...], Several]
Profile = Annotated[FilePath, WrapValidator(_profile)]
Profiles = Annotated[tuple[Profile, ...], Several]
Seed = Annotated[Annotated[int, Field(ge=0, le=2**256)] | Literal["secret"], BeforeValidator(_not_a_flag)]


class Options(SharedOptions, extra="allow"):
    """Where an option has several values, each makes a run of its own."""

    source: Annotated[tuple[Annotated[str, BeforeValidator(_source)], ...], Several] = ()
    log: FilePath = option("runs.db", "FILE", "The log to add to, `runs.db` by default.")
    name: str | None = option(
        None, "RUN", "The run's name. By default it is made of the agent's and the method's."
    )

    agent: Plugins = option(
        (), "NAME", "A registered agent, `file.py:Name`, `package.module:Name` or a class."
    )
    agent_command: Annotated[list[str], BeforeValidator(_command)] | None = option(
        None, "CMD", "A program that is started for each task, and plays it over MCP."
    )
    model: Profiles = option(
        (),
        "PROFILE",
        "A model, as `provider/name` or a profile. With an agent of your own, the model it calls.",
    )
    extra_model: Profiles = option(
        (), "PROFILE", "A further model for the recording endpoint, such as an embedder."
    )
    method: Plugins = option((), "NAME", "A learning method, named as an agent is.")
    judge: Annotated[Literal["literal"] | Profile | None, Field(union_mode="left_to_right")] = option(
        None, "PROFILE", "The model that judges pitches or grades answers, or for pitches `literal`."
    )
    responder: Profile | None = option(None, "PROFILE", "The model that answers the agent's questions.")
    prompts: FilePath | None = option(None, "DIR", "A folder of templates that override the bundled ones.")

    seed: Annotated[tuple[Seed, ...], Several] = option(
        (), "N", "The seed of episodes and agents, 0 by default. `secret` draws one, and keeps it in the log."
    )
    episodes: Count | None = option(None, "N", "How many episodes to compile for each scenario.")
    set: Annotated[tuple[tuple[str, ...], ...], BeforeValidator(_variants)] = option(
        (), "PATH=VALUE", "Change an attribute of the spec, as in `feedback.noise=10%`."
    )
    limit: Count | None = option(None, "N", "Play only a fair sample of so many episodes.")
    repeats: int = option(1, "N", "How often to play each episode.", ge=1, le=10_000)
    until: Annotated[Literal["verdict", "end"] | float, BeforeValidator(_goal)] | None = option(
        None,
        "GOAL",
        "Stop at a `verdict`, or once the headline's interval is this wide. `end` lifts it.",
    )
    shard: str | None = option(None, "I/N", "Play one of N shares, which `merge` joins.")
    cluster: str | None = option(None, "ADDRESS", "A Dask scheduler's address, or `local:N` for N processes.")

    _keywords: dict[str, Any] = {}
    _config: str | os.PathLike[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_empty_value(cls, given: Any) -> Any:
        """A file's `max_cost:` with its value left out must not mean that there is no cap."""
        for name in given if isinstance(given, dict) else ():
            if given[name] is None:
                raise SettingError(name, f"`{name}` has no value. Give it one, or remove the line.")
        return given

    @classmethod
    def gather(cls, keywords: Mapping[str, Any], config: str | os.PathLike[str] | None = None) -> Self:
        """Keywords, over the options of a file. One that is None or empty was not given."""
        given = {name: value for name, value in keywords.items() if value not in (None, (), [])}
        try:
            options = cls.model_validate(given, context=Path())
        except ValidationError as failure:
            error = failure.errors()[0]
            cause = error["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"The option `{error['loc'][0]}` is not valid: {cause}.") from None
        if config is not None:
            options = read_model(Path(config), cls).model_copy(update=options.given())
        options._keywords, options._config = given, config
        return options

    @classmethod
    def of_call(cls, arguments: Mapping[str, Any], *besides: str) -> Self:
        """The options among a command's `locals()`, `besides` those that mean something else there."""
        keywords = {name: arguments[name] for name in cls.model_fields.keys() & arguments.keys() - {*besides}}
        return cls.gather(keywords | arguments.get("protocol_options", {}), arguments.get("config"))

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}

    def for_protocol(self, kind: type[Settings], protocol: str) -> Options:
        """The same options, with those of a protocol checked. `kind` is the protocol's `Settings`."""
        own = kind.own_options()
        unused = [name for name in ("method", "judge", "responder") if name not in kind.uses]
        unused += ["method_args"] * ("method" in unused)
        for name in self._keywords if self.model_extra else ():
            if name not in (*own, *Options.model_fields):
                hint = suggest(name, [*Options.model_fields, *own])
                raise InputError(f"{flag(name)} does not apply to the {protocol} protocol. {hint}")
        for name in unused:
            if getattr(self, name):
                raise InputError(f"{flag(name)} does not apply to the {protocol} protocol.")
        if self.judge == "literal" and "literal_judge" not in kind.uses:
            raise InputError(f"The {protocol} protocol has no literal judge. Give --judge PROFILE, or none.")
        if not self.model_extra:
            return self
        fields: dict[str, Any] = {name: (_own_type(kind, name), None) for name in own}
        typed = create_model("Options", __base__=Options, __cls_kwargs__={"extra": "forbid"}, **fields)
        return typed.gather(self._keywords, self._config)

    def variants(self, kind: type[Settings]) -> Iterator[dict[str, Any]]:
        """The settings that were given, but for who plays and the seed: once for each method and own axis."""
        given = self.given()
        shared = {
            name: given[name] for name in (*SharedOptions.model_fields, *kind.own_options()) if name in given
        }
        if self.judge == "literal":
            shared |= {"literal_judge": True, "judge": None}
            del given["judge"]
        shared |= {role: load_profile(given[role]) for role in ("judge", "responder") if given.get(role)}
        if self.extra_model:
            shared["extra_models"] = self.extra_models()
        axes = {name: dict.fromkeys(given[name]) for name in ("method", *kind.axes) if given.get(name)}
        for combination in itertools.product(*axes.values()):
            yield shared | dict(zip(axes, combination, strict=True))

    def only_variant(self, kind: type[Settings], protocol: str) -> dict[str, Any]:
        """The settings that were given to a command that makes one run."""
        variant, *others = self.for_protocol(kind, protocol).variants(kind)
        if others or len(self.seed) > 1:
            raise InputError("This makes one run, so each option takes one value.")
        return variant | ({"seed": self.seed[0]} if self.seed else {})

    def extra_models(self) -> dict[str, ModelProfile]:
        """Each is named after its file."""
        profiles = {profile_name(path): load_profile(path) for path in self.extra_model}
        if len(profiles) < len(self.extra_model):
            raise InputError(
                "Two extra models would have one name. Give their profiles different file names."
            )
        return profiles

    def players(self, protocol: str) -> list[tuple[str, dict[str, Any]]]:
        """Who plays each run: every agent with every model. Each has its profile's name, and its settings."""
        agents: list[dict[str, Any]] = [{"agent": name} for name in self.agent]
        if self.agent_command:
            agents.append({"command": self.agent_command})
        elif self.agent and (unused := self.model_fields_set & {"stateless", *UNSEALING}):
            raise InputError(f"{flag(min(unused))} is for an --agent-command. A class runs inside driftlab.")
        if not self.model:
            return [("", agent) for agent in agents]
        for name in self.agent:
            if plugins.find("agent", protocol, name).is_built_in:
                raise InputError(f"The agent `{name}` uses no model. Give --agent or --model, not both.")
        models = [(profile_name(path), load_profile(path)) for path in self.model]
        return [(name, agent | {"model": model}) for agent in agents or [{}] for name, model in models]

    def stopping(self, runs: Iterable[str]) -> dict[str, Any]:
        """The settings that put some runs under `until`, or free them from it."""
        until = None if self.until == "end" else self.until
        return {"until": until, "until_runs": sorted(runs) if until else []}

    def share(self) -> tuple[int, int]:
        """Which of how many shards to play. Counting them from 0 or from 1 covers all alike."""
        if self.shard is None:
            return 0, 1
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", self.shard.strip())
        number, count = (int(match[1]), int(match[2])) if match else (0, 0)
        if count == 0 or number > count:
            raise InputError(f"--shard takes I/N, such as 2/8, with I at most N. `{self.shard}` is not that.")
        return (number - 1) % count, count


def _own_type(kind: type[Settings], name: str) -> Any:
    if name in kind.files:
        return Annotated[FilePath, AfterValidator(lambda path: str(Path(path).resolve()))]
    field = kind.model_fields[name]
    annotation = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return Annotated[tuple[annotation, ...], Several] if name in kind.axes else annotation


def flag(name: str) -> str:
    """An option on the command line, where a mapping is given one pair at a time."""
    return "--" + name.replace("_args", "_arg").replace("_", "-")


def documented(command: F) -> F:
    """Add each option that a function takes to the `Args` of its docstring, unless it is described there."""
    about, _, rest = (command.__doc__ or "").partition("    Args:\n")
    lines = [
        f"        {name}: {Options.model_fields[name].description}\n"
        for name in inspect.signature(command).parameters
        if name in Options.model_fields and f" {name}: " not in rest
    ]
    own, gap, raises = rest.partition("\n    Raises:")
    command.__doc__ = f"{about}    Args:\n{own.rstrip(' ')}{''.join(lines)}{gap}{raises}"
    return command
