"""How well a run's program was sealed in, which a reader of its scores must know."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple


class Seal(NamedTuple):
    sandbox: str | None
    """None if no program played."""
    grants: tuple[str, ...]

    @classmethod
    def of(cls, all_settings: Iterable[Mapping[str, Any]]) -> Seal:
        """The most that was open under any of the settings that a run and its ancestors played with."""
        sandbox, grants = None, []
        for settings in all_settings:
            if settings.get("command"):
                sandbox = "none" if sandbox == "none" else settings.get("sandbox", "bubblewrap")
                grants += ["the network"] if settings.get("allow_network") else []
                grants += (
                    f"the path {PurePath(path).name or path}" for path in settings.get("allow_path", ())
                )
                grants += (f"the variable {name}" for name in settings.get("allow_env", ()))
        return cls(sandbox, tuple(dict.fromkeys(grants)))

    def notes(self) -> list[str]:
        if self.sandbox == "none":
            return ["its program has no sandbox, so it can read the answers."]
        return [f"its program's sandbox is open to {', '.join(self.grants)}."] if self.grants else []
