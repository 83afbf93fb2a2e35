"""An episode as it is stored."""

from msgspec import Struct

from driftlab.compiler import BaseEpisode


class LockEdit(Struct, frozen=True):
    verb: str
    name: str
    code: int = 0


class LockWindow(Struct, frozen=True):
    name: str
    rounds: int
    code: int
    edits: tuple[LockEdit, ...]


class ToyEpisode(BaseEpisode, frozen=True, kw_only=True, tag="toy"):
    highest: int
    windows: tuple[LockWindow, ...]

    def rounds(self) -> dict[str, LockWindow]:
        """The window of each round, by the name of its task: `r1`, `r2` and so on."""
        windows = [window for window in self.windows for _ in range(window.rounds)]
        return {f"r{number}": window for number, window in enumerate(windows, 1)}
