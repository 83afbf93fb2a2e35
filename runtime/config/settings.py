"""How one run is played. The log stores its settings, so they never hold a secret."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, JsonValue, field_validator

from .model_profile import OPERATIONAL, ModelProfile

DEFAULT_CONCURRENCY = 16

REVISION = 2
"""The revision of the rules of play that new runs get. Raise it once in each release that changes them."""

DEFAULT_AGENT_TIMEOUT = 600.0

EXTRA_ROLE = "extra:"
"""With its name after this, an extra model has a role of its own."""

MODEL_SETTINGS = ("model", "judge", "responder")
"""The settings that hold a model's profile."""

LIMITS = ("concurrency", "agent_timeout", "max_cost", "max_total_cost", "budget_runs")
"""The settings that no result depends on."""

NO_CAPS = {"max_cost": None, "max_total_cost": None, "budget_runs": ()}
"""What a derived run begins with, since its parent's caps were on other spending."""


class Settings(BaseModel):
    """The settings of every protocol. One with options of its own adds them as fields of a subclass.

    Such a field is at once a keyword of `run`, a key of a config file, and `--option NAME=VALUE`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    uses: ClassVar[frozenset[str]] = frozenset()
    """Those of `method`, `judge` and `responder` that the protocol has a use for."""
    files: ClassVar[frozenset[str]] = frozenset()
    """The protocol's options that name a file. They are stored as absolute paths."""
    adding_tasks: ClassVar[frozenset[str]] = frozenset()
    """The protocol's options that `resume` takes, to give each episode further tasks."""

    agent: str | None = None
    """A registered name or a plug-in's reference. None is the model by itself."""
    model: ModelProfile | None = None
    method: str | None = None
    agent_args: dict[str, JsonValue] = {}
    """The keywords that the agent's class is called with."""
    method_args: dict[str, JsonValue] = {}
    judge: ModelProfile | None = None
    responder: ModelProfile | None = None
    extra_models: dict[str, ModelProfile] = {}
    """Further models that a plug-in or a program can reach through the recording endpoint, by name."""
    agent_timeout: float = DEFAULT_AGENT_TIMEOUT
    """The seconds without any call after which an agent that owns its loop is taken to hang."""
    seed: int = 0
    concurrency: int | None = None
    max_cost: float | None = None
    max_total_cost: float | None = None
    """The cap on what the `budget_runs` may cost together."""
    budget_runs: tuple[str, ...] = ()
    revision: int = REVISION
    """How replies are read, and what environments say and judge. A run and its forks keep theirs for good,
    so that they resume and replay as they began. Release 1.0 had revision 1, and did not store it."""

    @field_validator("max_cost", "max_total_cost", mode="before")
    @classmethod
    def _no_cap_for_infinity(cls, cap: Any) -> Any:
        return None if cap == math.inf else cap

    @classmethod
    def own_options(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in Settings.model_fields]

    @classmethod
    def from_log(cls, stored: Mapping[str, Any]) -> Self:
        # Release 1.0 could store another protocol's option, if it was given as an empty list.
        given = {name: value for name, value in stored.items() if value != []}
        return cls.model_validate({"revision": 1, **given})

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True) | {"revision": self.revision}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.model_validate({**self.stored(), **changes})

    def profiles(self) -> dict[str, ModelProfile]:
        """The model of each role. A learning method writes with the agent's."""
        roles = {"agent": self.model, "method": self.model, "judge": self.judge, "responder": self.responder}
        roles |= {EXTRA_ROLE + name: profile for name, profile in self.extra_models.items()}
        return {role: profile for role, profile in roles.items() if profile}

    @property
    def tasks_at_once(self) -> int:
        if self.concurrency:
            return self.concurrency
        return self.model.concurrency if self.model else DEFAULT_CONCURRENCY

    @property
    def is_capped(self) -> bool:
        return self.max_cost is not None or self.max_total_cost is not None

    def name_parts(self) -> list[str]:
        """What the protocol's options add to a run's default name."""
        return []

    def destinations(self) -> list[str]:
        """Where the protocol's options make the run send data, as sentences for its user."""
        return []

    def identity(self) -> dict[str, Any]:
        """What makes the shards of a run alike, whatever the paths, endpoints and limits of each machine."""
        identity = self.model_dump(mode="json", exclude={*LIMITS, *self.adding_tasks})
        identity["extra_models"] = {name: each.identity() for name, each in self.extra_models.items()}
        for name in MODEL_SETTINGS:
            if profile := getattr(self, name):
                identity[name] = profile.model_dump(mode="json", exclude=set(OPERATIONAL))
        for name in self.files:
            if identity[name] and os.path.isfile(identity[name]):
                with Path(identity[name]).open("rb") as file:
                    identity[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return identity
