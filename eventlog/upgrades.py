"""All that is known of the events of earlier releases. Nothing that is stored is ever rewritten.

An event is upgraded as it is read, one version at a time, so all other code sees today's form. To change an
event by more than a new field with a default, raise its `version`, and add a step here.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_LASTING_NOTES = ("it was given each request and the documents as data", "its rules were changed by a fork")


def _settings_1(stored: Json) -> Json:
    # Release 1.0 could store another protocol's option, if it was given as an empty list.
    settings = {name: value for name, value in stored.items() if value != []}
    settings["former"] = {"blocks_by_window": True, "unchecked_asks": True, "literal_cells": True}
    if settings.get("method") == "rules":
        settings["former"]["unconfirmed_rules"] = True
    if settings.pop("revision", 1) == 1:
        settings["former"] |= {"strict_calls": True, "verbatim_pitches": True, "lost_rounds": True}
    if (settings.get("agent") or "").startswith("command:"):
        settings["command"] = shlex.split(settings.pop("agent").removeprefix("command:"))
        settings["sandbox"] = "none"
    return settings


def _started_1(data: Json, run: str) -> Json:
    settings = _settings_1(data["settings"])
    lasting = [note for note in data.get("notes", ()) if note.startswith(_LASTING_NOTES)]
    return data | {"settings": settings, "lasting_notes": lasting, "experiment": _experiment(data, run)}


def _experiment(started: Json, run: str) -> str:
    """A run was named by its `--name`, followed by whichever of its coordinates varied."""
    settings = started["settings"]
    source = re.split(r"[/\\]", started["source"])[-1].partition(":")[0].removesuffix(".drift")
    method = (settings.get("method") or "").rpartition(":")[2]
    names = [
        started["agent"].partition(" with ")[0],
        started.get("profile"),
        method,
        settings.get("mode"),
        source,
    ]
    parts = [*map(re.escape, filter(None, names)), r"seed\d+", r"[\w.]+=.*", r"set[0-9a-f]{8}"]
    return re.split(rf"(?:^|-)(?:{'|'.join(parts)})(?=[-.]|$)", run)[0]


def _resumed_1(data: Json, run: str) -> Json:
    return data | {"settings": _settings_1(data["settings"])}


UPGRADES: dict[tuple[str, int], Callable[[Json, str], Json]] = {
    ("started", 1): _started_1,
    ("resumed", 1): _resumed_1,
}
"""By type and version: what gives the next version, from the event's data and the name of its run."""
