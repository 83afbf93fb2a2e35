"""How one run is played. The log stores its settings, so they never hold a key."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, field_validator

from . import plugins
from .model_profile import OPERATIONAL, ModelProfile
from .secrets import looks_like_key, names_a_key
from .settings_file import SettingsModel

DEFAULT_CONCURRENCY = 16

EXTRA_ROLE = "extra:"
"""With its name after this, an extra model has a role of its own."""

MODEL_SETTINGS = ("model", "judge", "responder")
"""The settings that hold a model's profile."""

LIMITS = ("concurrency", "agent_timeout", "score_crashes", "max_cost", "max_total_cost", "budget_runs")
"""The settings that may differ between the parts of one run."""

UNSEALING = {"sandbox": "bubblewrap", "allow_path": (), "allow_env": (), "allow_network": False}
"""The settings that open a program's sandbox, as they are while it is shut."""

NO_CAPS = {
    "max_cost": None,
    "max_total_cost": None,
    "budget_runs": (),
    "until_runs": (),
    "score_crashes": False,
}
"""What a derived run begins with, since its parent's caps were on other spending."""


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | range) else [value]


def _under_folder(path: Any, info: ValidationInfo) -> Any:
    """The context of a validation is the folder that its paths start from."""
    if info.context is None or not isinstance(path, str | os.PathLike):
        return path
    return str(info.context / os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for an unknown user)


def _infinite_for_none(value: Any) -> Any:
    return math.inf if isinstance(value, str) and value.lower() == "none" else value


def _from_pairs(given: Any) -> Any:
    """`NAME=VALUE` strings as a mapping. A value is JSON if it can be read as that, and otherwise text."""
    if not isinstance(given, str | list | tuple):
        return given
    arguments = {}
    for pair in dict.fromkeys(map(str, listed(given))):
        name, equals, value = pair.partition("=")
        if not equals or not name.isidentifier():
            raise ValueError("write each argument as NAME=VALUE")
        if name in arguments:
            raise ValueError(f"`{name}` takes one value")
        try:
            arguments[name] = json.loads(value, parse_constant=str)
        except (ValueError, RecursionError):
            arguments[name] = value
    return arguments


def _holds_secret(name: str, value: JsonValue) -> bool:
    if isinstance(value, dict):
        return any(_holds_secret(*entry) for entry in value.items())
    if isinstance(value, list):
        return any(_holds_secret(name, item) for item in value)
    return isinstance(value, str) and bool(value) and (names_a_key(name) or looks_like_key(value))


def _without_secrets(arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name, value in arguments.items():
        if _holds_secret(name, value):
            raise ValueError(
                f"`{name}` looks like a secret by its name or its value, and arguments are stored in the "
                "log. Have your code read it from an environment variable"
            )
    return dict(sorted(arguments.items()))


FilePath = Annotated[str, BeforeValidator(_under_folder)]
AbsolutePath = Annotated[FilePath, AfterValidator(os.path.abspath)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
"""One name, or several."""
Cap = Annotated[float, Field(gt=0, allow_inf_nan=True), BeforeValidator(_infinite_for_none)]
"""US dollars. An infinite one lifts the cap that a log or a file has set."""
Keywords = Annotated[dict[str, JsonValue], BeforeValidator(_from_pairs), AfterValidator(_without_secrets)]


def option(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    """A field that users can set. Its flag's help and the API's docstrings are made from it."""
    return Field(default, title=metavar, description=description, **limits)


class SharedOptions(SettingsModel):
    """The options that a run's settings store just as they were given."""

    agent_args: Keywords = option({}, "NAME=VALUE", "Keywords for the agent's class, as JSON data.")
    method_args: Keywords = option({}, "NAME=VALUE", "Keywords for the method's class, as JSON data.")
    agent_timeout: float = option(
        600.0, "SECONDS", "Stop an agent that owns its loop once it has been idle for so long.", gt=0
    )
    stateless: bool = option(False, "FLAG", "The program keeps no memory, so its serving tasks play at once.")
    sandbox: Literal["bubblewrap", "none"] = option(
        "bubblewrap", "KIND", "What seals the program in: `bubblewrap`, the default, or `none`."
    )
    allow_path: Annotated[tuple[AbsolutePath, ...], BeforeValidator(listed)] = option(
        (), "PATH", "A file or folder that the program may read."
    )
    allow_env: Names = option((), "NAME", "A variable that the program gets, from the environment or `.env`.")
    allow_network: bool = option(
        False, "FLAG", "Let the program reach the network, and so go around the log."
    )
    concurrency: int | None = option(None, "N", "How many tasks each run plays at once.", ge=1, le=10_000)
    max_cost: Cap | None = option(None, "USD", "Pause each run once it has cost this. `none` lifts the cap.")
    max_total_cost: Cap | None = option(None, "USD", "Pause all the runs once they have cost this together.")

    @field_validator("allow_env")
    @classmethod
    def _only_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(name.isidentifier() and not looks_like_key(name) for name in names):
            raise ValueError("give the variable's name, and set its value in the environment or in .env")
        return names


class FormerRules(SettingsModel):
    """Rules of play that new runs no longer get. A run that began under one keeps it, and so do its forks.

    Only `eventlog/upgrades.py` sets them. A change of mere wording needs none: see `engine/matching.py`.
    """

    strict_calls: bool = False
    """Replies are read strictly, whatever the profile says."""
    verbatim_pitches: bool = False
    """The literal judge knows no units or inflections, and takes any text for a pitch."""
    lost_rounds: bool = False
    """Invalid replies cost an imported question one round, where now they end it."""
    blocks_by_window: bool = False
    """A method's blocks start afresh in each window."""
    unchecked_asks: bool = False
    """A question about a value that no candidate has is answered yes or no."""
    literal_cells: bool = False
    """A value is read without the words that negate it, and a text answer with the marks around it."""
    unconfirmed_rules: bool = False
    """The method `rules` takes a failure for confirmation, and keeps no success in view."""


class Settings(SharedOptions):
    """The settings of every protocol. One with options of its own adds them as fields of a subclass.

    Such a field is at once a keyword of `run`, a key of a config file, and `--option NAME=VALUE`.
    """

    uses: ClassVar[frozenset[str]] = frozenset()
    """Those of `method`, `judge`, `literal_judge` and `responder` that the protocol has a use for."""
    late_roles: ClassVar[frozenset[str]] = frozenset()
    """Those of them that a fork may add, since having one changes nothing that its parent played."""
    files: ClassVar[frozenset[str]] = frozenset()
    """The protocol's options that name a file. They are stored as absolute paths."""
    axes: ClassVar[tuple[str, ...]] = ()
    """The protocol's options of which several values make a run each. A value goes into the run's name."""
    adding_tasks: ClassVar[frozenset[str]] = frozenset()
    """The protocol's options that `resume` takes, to give each episode further tasks."""

    agent: str | None = None
    """As `plugins.py` names it. With neither this nor a `command`, the model plays by itself."""
    command: tuple[str, ...] = ()
    """The program that plays, with its arguments."""
    model: ModelProfile | None = None
    method: str | None = None
    judge: ModelProfile | None = None
    literal_judge: bool = False
    """The judge that needs no model was asked for by name."""
    responder: ModelProfile | None = None
    extra_models: dict[str, ModelProfile] = {}
    """Further models that a plug-in or a program can reach through the recording endpoint, by name."""
    seed: int = 0
    score_crashes: bool = False
    """A task in which the agent crashes is lost to it. Each `resume` says so anew."""
    budget_runs: tuple[str, ...] = ()
    """The runs whose costs count towards `max_total_cost`."""
    until: Literal["verdict"] | float | None = None
    """A derived run keeps it, since its parent's scores chose its episodes."""
    until_runs: tuple[str, ...] = ()
    """The runs that `until` watches together."""
    former: FormerRules = FormerRules()

    @field_validator("max_cost", "max_total_cost")
    @classmethod
    def _no_cap_for_infinity(cls, cap: float | None) -> float | None:
        return None if cap == math.inf else cap

    @classmethod
    def own_options(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in Settings.model_fields]

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.model_validate({**self.stored(), **changes})

    def profiles(self) -> dict[str, ModelProfile]:
        """The model of each role. A learning method writes with the agent's."""
        roles = {"agent": self.model, "method": self.model, "judge": self.judge, "responder": self.responder}
        roles |= {EXTRA_ROLE + name: profile for name, profile in self.extra_models.items()}
        return {role: profile for role, profile in roles.items() if profile}

    @property
    def agent_label(self) -> str:
        """The agent's own name, if it has one. A program is named after its script."""
        scripts = [word for word in self.command[1:] if Path(word).is_absolute()]
        return Path([*scripts, *self.command][0]).stem if self.command else plugins.label(self.agent or "")

    @property
    def agent_seed(self) -> str:
        """A generator's state gives its seed away, so an agent gets only a hash of a secret one."""
        text = str(self.seed)
        return hashlib.sha256(f"agent/{text}".encode()).hexdigest() if self.seed >> 64 else text

    @property
    def tasks_at_once(self) -> int:
        if self.concurrency:
            return self.concurrency
        return self.model.concurrency if self.model else DEFAULT_CONCURRENCY

    @property
    def is_capped(self) -> bool:
        return self.max_cost is not None or self.max_total_cost is not None

    def destinations(self) -> list[str]:
        """Where the protocol's options make the run send data, as sentences for its user."""
        return []

    def identity(self) -> dict[str, Any]:
        """What makes the shards of a run alike, whatever the paths, endpoints and limits of each machine."""
        identity = self.model_dump(
            mode="json", exclude={*LIMITS, "until", "until_runs", *self.adding_tasks, "literal_judge"}
        )
        identity["extra_models"] = {name: each.identity() for name, each in self.extra_models.items()}
        for name in MODEL_SETTINGS:
            if profile := getattr(self, name):
                identity[name] = profile.model_dump(mode="json", exclude=set(OPERATIONAL))
        for name in self.files:
            if identity[name] and os.path.isfile(identity[name]):
                with Path(identity[name]).open("rb") as file:
                    identity[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return identity
