"""What a run was: its episodes, settings and versions, and the command that repeats it.

A report is made to be shared, so paths are cut to their last part, and how a model is reached is left out.

A log may not record how a run's episodes were chosen, as when it was given more later. The flags are then
inferred, and the report says so.
"""

from __future__ import annotations

import hashlib
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import yaml

from ...compiler.datasets.bundled import bundled
from ...eventlog.events import Started
from ...eventlog.metrics.coordinates import SECRET, coordinates, shown_seed
from ...eventlog.metrics.run_score import lineage
from ...eventlog.store.reader import Log, Run
from ...eventlog.wording import counted
from ...runtime.config import plugins
from ...runtime.config.model_profile import OPERATIONAL
from ...runtime.config.options import flag
from ...runtime.config.secrets import masked_command
from ...runtime.core.protocol import default_templates, protocol_named
from .log_index import CellView, Plan, RunView

_PRIVATE = OPERATIONAL | {"extra_headers"}
_PLANNED_BEFORE = "SELECT count(*) FROM events WHERE id < ? AND +run = ? AND type = 'planned'"
_FOLDERS = re.compile(r"^.*[/\\](?=.)")


@dataclass(frozen=True)
class RunProvenance:
    """`profiles` has the text of each model's file that the `commands` name. `caveats` qualify those."""

    facts: dict[str, str]
    profiles: dict[str, str]
    commands: list[str]
    caveats: list[str]


def provenance(cell: CellView, show_seed: bool = False) -> RunProvenance:
    """Where a fact differs between seeds, it has a line for each."""

    def read() -> RunProvenance:
        found, facts = RunProvenance({}, {}, [], []), [_facts(shown) for shown in cell.runs]
        for name in facts[0]:
            if text := "\n".join(dict.fromkeys(own[name] for own in facts)):
                found.facts[name] = text
        for shown in cell.runs:
            log, writer = shown.log, _CommandWriter(shown.log, show_seed, found)
            for link in reversed(lineage(log, shown.run)):
                found.commands.append(writer.command(log.run(link.parent), log.plan(link.parent)))
            found.commands.append(writer.command(shown.run, shown.plans()))
        return found

    return cell.remember(("provenance", show_seed), read)


def _facts(shown: RunView) -> dict[str, str]:
    started, plans = shown.run.started, shown.plans()
    episodes = {plan.episode: plan.data.content for plan in plans}
    lines = hashlib.sha256()  # as a manifest hashes a split, so the two can be compared
    for content in episodes.values():
        lines.update(shown.log.text(content).rstrip(b"\n") + b"\n")
    return {
        "dataset": f"{_file_name(started.source)}, {counted(len(episodes), 'episode')}",
        "episodes' SHA-256": lines.hexdigest(),
        "overrides": ", ".join(coordinates(shown.log, shown.run).overrides),
        "seed": str(shown_seed(shown.run.seed)),
        "branches": ", ".join(shown.choices()["branch"]),
        "agent": started.agent,
        "method": plugins.label(shown.run.settings.get("method") or ""),
        "prompts' hash": started.prompts,
        "versions": ", ".join(f"{name} {number}" for name, number in started.versions.items()),
        "started": f"{datetime.fromtimestamp(shown.run.time, UTC):%Y-%m-%d %H:%M} UTC",
    }


class _CommandWriter:
    """Writes the commands of a run and its ancestors, and collects what they need."""

    def __init__(self, log: Log, show_seed: bool, into: RunProvenance) -> None:
        self._log, self._show_seed, self.profiles, self.caveats = log, show_seed, into.profiles, into.caveats

    def command(self, run: Run, plans: list[Plan]) -> str:
        link, settings = run.started.lineage, run.settings
        if settings.get("former"):
            self.caveats.append("It followed earlier rules of play. Use the version that it names.")
        if link is None:
            words = ["run", _file_name(run.started.source), *self._episodes(run, plans)]
            words += (*self._own_options(run, plans), *self._agent(run))
            words += self._models(settings, "judge", "responder")
        elif link.at is None:
            words = ["rejudge", "runs.db", "--run", link.parent, *self._models(settings, "judge")]
        else:
            words = ["fork", "runs.db", "--run", link.parent, "--at", link.at, *self._agent(run)]
            parent = self._log.run(link.parent).settings
            gained = {name: value for name, value in settings.items() if not parent.get(name)}
            words += self._models(gained, "judge", "responder")
            if link.change is not None:
                words += ["--change", link.change]
            own, parents = ({p.episode: None for p in each} for each in (plans, self._log.plan(link.parent)))
            if len(own) < len(parents):
                words += (word for episode in own for word in ("--episode", episode))
        return shlex.join(["driftlab", *words, "--name", run.name])

    def _episodes(self, run: Run, plans: list[Plan]) -> Iterator[str]:
        started, selection = run.started, run.started.selection
        began = next(self._log.events(run.name, Started, episode="")).id
        (at_first,) = next(self._log.query(_PLANNED_BEFORE, began, run.name))
        if selection is None or at_first < len(plans):  # a later command gave it more episodes
            self.caveats.append("The log does not say how its episodes were chosen, so compare their hash.")
            counts = Counter(scenario for scenario, _ in {(p.data.scenario, p.episode) for p in plans})
            selection = {"limit": counts.total(), "repeats": max(plan.repeat for plan in plans) + 1}
            source, _, _ = started.source.rpartition(":")
            if source.endswith(".drift") or source in bundled():  # a compiled folder refuses it
                selection["episodes"] = max(counts.values())
        for name, number in selection.items():
            yield from (f"--{name}", str(number))
        if run.is_sequential:
            yield from ("--until", str(run.settings["until"]))
            if len(together := run.settings["until_runs"]) > 1:
                self.caveats.append(f"One command must play {', '.join(together)}, since they stop together.")
        for override in coordinates(self._log, run).overrides:
            yield from ("--set", override)
        if started.shard:
            yield from ("--shard", f"{started.shard.number}/{started.shard.count}")

    def _own_options(self, run: Run, plans: list[Plan]) -> Iterator[str]:
        settings_type = protocol_named(run.started.protocol).settings_type
        for name in settings_type.own_options():
            given = run.settings.get(name)
            if name in settings_type.adding_tasks and given != run.started.settings.get(name):  # by a resume
                given = list(dict.fromkeys(task for plan in plans for task in plan.data.tasks))
            for value in given if isinstance(given, list) else [given]:
                if value is not None:
                    text = _file_name(value) if name in settings_type.files else value
                    yield from ("--option", f"{name}={text}")

    def _agent(self, run: Run) -> Iterator[str]:
        settings = run.settings
        if command := settings.get("command"):
            yield from ("--agent-command", shlex.join(map(_without_folders, masked_command(command))))
            if settings.get("sandbox") == "none":
                yield from ("--sandbox", "none")
            yield from (flag(name) for name in ("stateless", "allow_network") if settings.get(name))
            for name in ("allow_path", "allow_env"):
                for each in settings.get(name, ()):
                    yield from (flag(name), _file_name(each))
        for kind in ("agent", "method"):
            if reference := settings.get(kind):
                if plugins.is_in_memory(reference):
                    self.caveats.append(f"Its {kind} was a Python class. Name its file: FILE.py:CLASS.")
                yield from (f"--{kind}", _without_folders(plugins.describe(reference)))
            for name, value in settings.get(f"{kind}_args", {}).items():
                yield from (f"--{kind}-arg", f"{name}={json.dumps(value)}")
        if settings.get("model"):
            yield from ("--model", self._profile_file(run.started.profile or "model", settings["model"]))
        for name, profile in settings.get("extra_models", {}).items():
            yield from ("--extra-model", self._profile_file(name, profile))
        if "agent_timeout" in settings:
            yield from ("--agent-timeout", str(settings["agent_timeout"]))
        seed = run.seed if self._show_seed else shown_seed(run.seed)
        yield from ("--seed", str(seed))
        if seed == SECRET:
            self.caveats.append("Its seed is secret. In another log, this command draws other episodes.")
        if self._log.load(run.started.prompts, dict[str, str]) != default_templates(run.started.protocol):
            self.caveats.append("Its prompts differ from the installed ones. Give them with --prompts.")

    def _models(self, settings: Mapping[str, Any], *roles: str) -> Iterator[str]:
        for role in roles:
            if settings.get(role):
                yield from (f"--{role}", self._profile_file(role, settings[role]))
            elif role == "judge" and settings.get("literal_judge"):
                yield from ("--judge", "literal")

    def _profile_file(self, stem: str, profile: Mapping[str, Any]) -> str:
        public = {name: value for name, value in profile.items() if name not in _PRIVATE}
        text, name = yaml.safe_dump(public, sort_keys=False, allow_unicode=True), f"{stem}.yaml"
        if self.profiles.get(name, text) != text:  # a fork that has another model than its parent
            name = f"{stem}-{len(self.profiles) + 1}.yaml"
        self.profiles[name] = text
        if profile.keys() & {"base_url", "base_url_env"}:
            self.caveats.append("The profiles leave out how a model is reached. Add its base_url and key.")
        return name


def _file_name(path: str) -> str:
    return _FOLDERS.sub("", path.replace("/:", ":"))


def _without_folders(word: str) -> str:
    """The log holds a plug-in's files by their full paths. Any other word stays."""
    return _file_name(word) if re.match(r"/|[A-Za-z]:[/\\]", word) else word
