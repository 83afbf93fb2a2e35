"""How one run is played. The log stores its settings, so they never hold a secret."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict

from .model_profile import ModelProfile

DEFAULT_CONCURRENCY = 16

PROTOCOL_OPTIONS = (
    "branch",
    "method",
    "mode",
    "rounds",
    "min_asks",
    "judge",
    "responder",
    "search",
    "corpus",
)
"""The settings that only some protocols take. Left out, each has its protocol's default."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    agent: str | None = None
    """A built-in agent or a plug-in. None is the model by itself."""
    model: ModelProfile | None = None
    seed: int = 0
    concurrency: int | None = None
    max_cost: float | None = None

    branch: tuple[str, ...] = ()
    method: str | None = None
    mode: str | None = None
    rounds: int | None = None
    min_asks: int | None = None
    judge: ModelProfile | None = None
    responder: ModelProfile | None = None
    search: str | None = None
    corpus: str | None = None

    def profiles(self) -> dict[str, ModelProfile]:
        """The model of each role. A learning method writes with the agent's."""
        roles = {"agent": self.model, "method": self.model, "judge": self.judge, "responder": self.responder}
        return {role: profile for role, profile in roles.items() if profile}

    @property
    def tasks_at_once(self) -> int:
        return self.concurrency or (self.model.concurrency if self.model else DEFAULT_CONCURRENCY)

    def stored(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude_unset=True)
