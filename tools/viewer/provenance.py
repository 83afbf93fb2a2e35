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
from ...compiler.language.spec_text import SpecText
from ...eventlog.events import Planned, Started
from ...eventlog.metrics.coordinates import SECRET, shown_seed
from ...eventlog.metrics.run_score import lineage
from ...eventlog.store.reader import Log, Run
from ...eventlog.wording import counted
from ...runtime.config import plugins
from ...runtime.config.model_profile import OPERATIONAL
from ...runtime.config.options import flag
from ...runtime.config.secrets import masked_command
from ...runtime.core.protocol import default_templates, protocol_named
from .log_index import RunView

_PRIVATE = OPERATIONAL | {"extra_headers"}
_FOLDERS = re.compile(r"^.*[/\\](?=.)")


@dataclass(frozen=True)
class RunProvenance:
    """`profiles` has the text of each model's file that the `commands` name. `caveats` qualify those."""

    facts: dict[str, str]
    profiles: dict[str, str]
    commands: list[str]
    caveats: list[str]


def provenance(shown: RunView, show_seed: bool = False) -> RunProvenance:
    def read() -> RunProvenance:
        log = shown.log
        ancestors = [log.run(link.parent) for link in lineage(log, shown.run)]
        writer = _CommandWriter(log, show_seed)
        commands = [shlex.join(writer.command(run)) for run in (*reversed(ancestors), shown.run)]
        return RunProvenance(_facts(shown), writer.profiles, commands, list(dict.fromkeys(writer.caveats)))

    return shown.remember(("provenance", show_seed), read)


def _facts(shown: RunView) -> dict[str, str]:
    started, plans = shown.run.started, shown.plans()
    episodes = {plan.episode: plan.data.content for plan in plans}
    lines = hashlib.sha256()  # as a manifest hashes a split, so the two can be compared
    for content in episodes.values():
        lines.update(shown.log.text(content).rstrip(b"\n") + b"\n")
    facts = {
        "dataset": f"{_file_name(started.source)}, {counted(len(episodes), 'episode')}",
        "episodes' SHA-256": lines.hexdigest(),
        "overrides": ", ".join(_overrides(shown.log, shown.run)),
        "seed": str(shown_seed(shown.run.seed)),
        "branches": ", ".join(shown.choices()["branch"]),
        "agent": started.agent,
        "method": plugins.label(shown.run.settings.get("method") or ""),
        "prompts' hash": started.prompts,
        "versions": ", ".join(f"{name} {number}" for name, number in started.versions.items()),
        "started": f"{datetime.fromtimestamp(shown.run.time, UTC):%Y-%m-%d %H:%M} UTC",
    }
    return {name: value for name, value in facts.items() if value}


class _CommandWriter:
    """Writes the commands of a run and its ancestors, and collects what they need."""

    def __init__(self, log: Log, show_seed: bool) -> None:
        self._log, self._show_seed = log, show_seed
        self.profiles: dict[str, str] = {}
        self.caveats: list[str] = []

    def command(self, run: Run) -> list[str]:
        link, settings = run.started.lineage, run.settings
        if settings.get("former"):
            self.caveats.append("It followed earlier rules of play. Use the version that it names.")
        if link is None:
            words = ["run", _file_name(run.started.source), *self._episodes(run), *self._own_options(run)]
            words += [*self._agent(run), *self._models(settings, "judge", "responder")]
        elif link.at is None:
            words = ["rejudge", "runs.db", "--run", link.parent, *self._models(settings, "judge")]
        else:
            words = ["fork", "runs.db", "--run", link.parent, "--at", link.at, *self._agent(run)]
            if link.change is not None:
                words += ["--change", link.change]
            own, parents = ({p.episode: None for p in self._log.plan(n)} for n in (run.name, link.parent))
            if len(own) < len(parents):
                words += (word for episode in own for word in ("--episode", episode))
        return ["driftlab", *words, "--name", run.name]

    def _episodes(self, run: Run) -> Iterator[str]:
        started, plans = run.started, self._log.plan(run.name)
        selection = started.selection
        began = next(self._log.events(run.name, Started, episode="")).id
        at_first = {(e.episode, e.repeat) for e in self._log.events(run.name, Planned) if e.id < began}
        if selection is None or len(at_first) < len(plans):  # a later command gave it more episodes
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
        for override in _overrides(self._log, run):
            yield from ("--set", override)
        if started.shard:
            yield from ("--shard", f"{started.shard.number}/{started.shard.count}")

    def _own_options(self, run: Run) -> Iterator[str]:
        settings_type = protocol_named(run.started.protocol).settings_type
        for name in settings_type.own_options():
            given = run.settings.get(name)
            for value in given if isinstance(given, list) else [given]:
                if value is not None:
                    text = _file_name(value) if name in settings_type.files else value
                    yield from ("--option", f"{name}={text}")

    def _agent(self, run: Run) -> Iterator[str]:
        settings = run.settings
        if settings.get("command"):
            yield from (
                "--agent-command",
                shlex.join(map(_without_folders, masked_command(settings["command"]))),
            )
            if settings.get("sandbox") == "none":
                yield from ("--sandbox", "none")
            yield from (flag(name) for name in ("stateless", "allow_network") if settings.get(name))
            for name in ("allow_path", "allow_env"):
                yield from (
                    word for each in settings.get(name, ()) for word in (flag(name), _file_name(each))
                )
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

    def _profile_file(self, stem: str, profile: Mapping[str, Any]) -> str:
        public = {name: value for name, value in profile.items() if name not in _PRIVATE}
        text, name = yaml.safe_dump(public, sort_keys=False, allow_unicode=True), f"{stem}.yaml"
        if self.profiles.get(name, text) != text:  # a fork that has another model than its parent
            name = f"{stem}-{len(self.profiles) + 1}.yaml"
        self.profiles[name] = text
        if profile.keys() & {"base_url", "base_url_env"}:
            self.caveats.append("The profiles leave out how a model is reached. Add its base_url and key.")
        return name


def _overrides(log: Log, run: Run) -> tuple[str, ...]:
    return log.load(run.started.spec, SpecText).overrides if run.started.spec else ()


def _file_name(path: str) -> str:
    return _FOLDERS.sub("", path.replace("/:", ":"))


def _without_folders(word: str) -> str:
    """The log holds a plug-in's files by their full paths. Any other word stays."""
    return _file_name(word) if re.match(r"/|[A-Za-z]:[/\\]", word) else word
