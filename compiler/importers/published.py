"""Telling whether an import is the whole of what its authors published, from the facts in `published.json`.

For ServeLearnBench those are the hashes in its own `fingerprints.json`, or else a file's length: its hashes
of tasks and of pairs of documents cover data that a download lacks. For InteractComp, they are a hash of each
question and one of its whole entry, in the order of their ids. Of AdaExploreBench, only counts are known.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..files import read_text

_NAMED = 60
"""Enough for every file of ServeLearnBench."""


@cache
def facts(benchmark: str) -> Any:
    return json.loads(read_text(Path(__file__).with_name("published.json")))[benchmark]


def fingerprint(data: Any) -> str:
    """The start of a hash of JSON data, made as ServeLearnBench makes its own."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def differences(benchmark: str, found: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """A dataset's note, if anything was `found`. Each key says what is amiss with the things in its list."""
    parts = []
    for amiss, names in found.items():
        if names:
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            parts.append(f"{amiss} {', '.join(names[:_NAMED])}{more}")
    return (f"its import is not {benchmark} as published: {'; '.join(parts)}.",) if parts else ()
