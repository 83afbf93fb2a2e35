"""What a person can ask of `run`: as flags, as a YAML file, or as keywords in Python."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...compiler.errors import InputError, suggest
from . import plugins
from .model_profile import ModelProfile, load_profile
from .settings import Settings
from .settings_file import read_model


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _text_for_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


_Path = Annotated[str, BeforeValidator(_text_for_path)]
_Count = Annotated[int, Field(ge=1, le=10**9)]


class Options(BaseModel):
    """`docs/running.md` describes each. In Python, `agent` and `method` may be classes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    log: _Path = "runs.db"
    name: str | None = None
    agent: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    model: Annotated[tuple[_Path, ...], BeforeValidator(_listed)] = ()
    prompts: _Path | None = None
    seed: int = Field(default=0, ge=0, lt=2**63)
    episodes: _Count | None = None
    limit: _Count | None = None
    repeats: int = Field(default=1, ge=1, le=10_000)
    shard: str | None = None
    cluster: str | None = None
    concurrency: int | None = Field(default=None, ge=1, le=10_000)
    max_cost: float | None = Field(default=None, gt=0)

    branch: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    method: str | None = None
    mode: str | None = None
    rounds: _Count | None = None
    min_asks: int | None = Field(default=None, ge=0)
    judge: _Path | None = None
    responder: _Path | None = None
    search: str | None = None
    corpus: _Path | None = None

    @classmethod
    def gather(cls, keywords: dict[str, Any], config: str | os.PathLike[str] | None = None) -> Options:
        """Keywords, over the settings of a file. Paths in the file start from its folder."""
        given = {key: value for key, value in keywords.items() if value not in (None, (), [])}
        if unknown := [key for key in given if key not in cls.model_fields]:
            raise InputError(f"There is no option `{unknown[0]}`. {suggest(unknown[0], cls.model_fields)}")
        merged = _anchored(given, Path())
        if config is not None:
            from_file = read_model(Path(config), cls).model_dump(exclude_unset=True, exclude_none=True)
            merged = _anchored(from_file, Path(config).parent) | merged
        try:
            return cls.model_validate(merged)
        except ValidationError as failure:
            error = failure.errors()[0]
            raise InputError(f"The option `{error['loc'][0]}` is not valid: {error['msg']}.") from None

    def shared_settings(self) -> dict[str, Any]:
        """The settings that were given, other than who plays."""
        names = (self.model_fields_set & Settings.model_fields.keys()) - {"agent", "model"}
        settings = {name: getattr(self, name) for name in Settings.model_fields if name in names}
        return settings | {
            role: load_profile(settings[role]) for role in ("judge", "responder") if role in names
        }

    def players(self) -> list[tuple[str, str | None, ModelProfile | None]]:
        """A label, an agent and a model for each run."""
        models = [(Path(path).stem, load_profile(path)) for path in self.model]
        if not self.agent:
            return [(label, None, profile) for label, profile in models]
        if not models:
            return [(plugins.label(agent), agent, None) for agent in self.agent]
        if built_in := [agent for agent in self.agent if not plugins.is_plugin(agent)]:
            raise InputError(f"The agent `{built_in[0]}` uses no model. Give --agent or --model, not both.")
        return [(f"{plugins.label(a)}-{label}", a, profile) for a in self.agent for label, profile in models]

    def share(self) -> tuple[int, int]:
        """Which of how many shards to play. Counting them from 0 or from 1 covers all alike."""
        if self.shard is None:
            return 0, 1
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", self.shard.strip())
        if not match or not int(match[1]) <= int(match[2]) > 0:
            raise InputError(f"--shard takes I/N, such as 2/8, with I at most N. `{self.shard}` is not that.")
        return (int(match[1]) - 1) % int(match[2]), int(match[2])


def _anchored(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    def path(value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            return value
        return str(folder / os.path.expanduser(value))  # noqa: PTH111 (pathlib raises for an unknown user)

    changes: dict[str, Any] = {
        **dict.fromkeys(("log", "prompts", "judge", "responder"), path),
        "corpus": lambda value: str(Path(path(value)).resolve()),
        "model": lambda values: list(map(path, _listed(values))),
        "agent": lambda values: [plugins.reference(value, folder) for value in _listed(values)],
        "method": lambda value: plugins.reference(value, folder),
    }
    return {key: changes[key](value) if key in changes else value for key, value in options.items()}
