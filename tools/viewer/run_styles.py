"""Which colour and marker a run has.

A *style* is a number: its remainders by the counts of colours and of markers pick one of each. It follows
from the run's name, so an agent looks the same in every protocol, log and report. Only where an earlier run
of its protocol has that colour does it take another, and it still keeps its marker.
"""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict

COLOURS = ("#2563c9", "#d9690f", "#12876f", "#b8439b", "#a98307", "#7a5bd6", "#1b94b5", "#c93c43")
"""style.css has the same, and their counterparts for a dark page."""

MARKERS = "osD^PvX"
"""In matplotlib's notation; style.css has the same. With one fewer than the colours, all pairs occur."""

_STYLES = len(COLOURS) * len(MARKERS)


class RunStyles:
    """Hands out styles. A run that comes later never changes that of an earlier one."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, int], int] = {}
        self._namesakes: Counter[tuple[str, str]] = Counter()
        self._taken: dict[str, list[int]] = defaultdict(list)

    def next(self, protocol: str, name: str) -> int:
        """Runs of one name share a style, unless they are of one protocol and so share charts."""
        key = (name, self._namesakes[protocol, name])
        self._namesakes[protocol, name] += 1
        if key not in self._given:
            self._given[key] = self._least_used(zlib.crc32(name.encode(errors="replace")), protocol)
        self._taken[protocol].append(self._given[key])
        return self._given[key]

    def _least_used(self, preferred: int, protocol: str) -> int:
        taken = self._taken[protocol]
        colours = Counter(style % len(COLOURS) for style in taken)
        candidates = [
            (preferred + other_marker + other_colour * len(MARKERS)) % _STYLES
            for other_marker in range(len(MARKERS))
            for other_colour in range(len(COLOURS))
        ]
        return min(candidates, key=lambda style: (style in taken, colours[style % len(COLOURS)]))


def css_classes(style: int) -> str:
    return f"c{style % len(COLOURS)} m{style % len(MARKERS)}"
