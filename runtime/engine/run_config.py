"""How a run is to be played, as plain data that can be read from a log or sent to a worker."""

from __future__ import annotations

import math
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from ...eventlog.encoding import digest, encode
from ...eventlog.events import Resumed, Started
from ...eventlog.metrics.run_score import lineage
from ...eventlog.store.reader import Log, Run
from ...prompts import Prompts
from ..config import plugins
from ..config.model_profile import ModelProfile
from ..config.own_code import INTERPRETER, file_digests, own_code
from ..config.secrets import Redactor, known_keys
from ..config.settings import Settings
from ..core.agent import owns_loop, takes_data
from ..core.prompt_builder import PromptBuilder
from ..core.protocol import default_templates, protocol_named
from ..replies.calls import CallReader

_GIVEN_DATA = "it was given each request and the documents as data, so its scores do not test reading them."


@dataclass(frozen=True)
class RunConfig:
    run: str
    protocol: str
    settings: Settings
    templates: dict[str, str]
    same_agent: frozenset[str] = frozenset()
    """The ancestors that were played by the same agent, model, method and prompts."""
    rejudging: bool = False
    """All actions are inherited, and no agent is called."""

    @classmethod
    def read(cls, log: Log, run: Run) -> RunConfig:
        started, link = run.started, run.started.lineage
        same_agent = frozenset[str]()
        if link:
            forked = next(log.events(run.name, Started, episode="")).id
            same_agent = played_alike(log, log.run(link.parent), started.player, before=forked)
        return cls(
            run.name,
            started.protocol,
            logged_settings(run),
            log.load(started.prompts, dict[str, str]),
            same_agent,
            rejudging=link is not None and link.at is None,
        )

    def profiles(self) -> dict[str, ModelProfile]:
        """The models that it may call, by role."""
        profiles = {}
        for role, profile in self.settings.profiles().items():
            if self.rejudging and role != "judge":
                continue
            stated = profile.model_dump(exclude_unset=True)
            if self.settings.concurrency and "concurrency" not in stated:
                profile = ModelProfile.model_validate(stated | {"concurrency": self.settings.concurrency})
            profiles[role] = profile
        return profiles

    def components(self) -> list[plugins.Component]:
        """The agent and the method that it runs, if it names them."""
        named: dict[plugins.Kind, str | None] = {
            "agent": self.settings.agent,
            "method": self.settings.method,
        }
        if self.rejudging:
            return []
        return [plugins.find(kind, self.protocol, name) for kind, name in named.items() if name]

    def notes(self) -> list[str]:
        """What a reader of the scores must be told about the agent."""
        agents = (each.load() for each in self.components() if each.kind == "agent")
        has_own_loop = (self.settings.command and not self.rejudging) or any(map(owns_loop, agents))
        note = protocol_named(self.protocol).solver_note
        return [note] if note and has_own_loop else []

    def lasting_notes(self) -> list[str]:
        """The same, of what also holds for a run that inherits this one's play."""
        return [_GIVEN_DATA] if any(takes_data(each.load()) for each in self.components()) else []

    def fingerprint(self) -> str:
        """A hash that is the same for runs with the same agent, method, model, prompts and seed."""
        if self.rejudging:
            return digest(encode([self.run]))
        components = [component.fingerprint() for component in self.components()]
        if self.settings.command:
            components.insert(0, f"command:{shlex.join(self.settings.command)}")
        components += [digest(encode(each.identity())) for each in self.settings.extra_models.values()]
        if self.settings.agent_args or self.settings.method_args:
            components.append(digest(encode([self.settings.agent_args, self.settings.method_args])))
        model = self.settings.model and self.settings.model.identity()
        return digest(encode([*components, model, digest(encode(self.templates)), self.settings.seed]))

    def files_read(self) -> dict[str, str]:
        """A hash of each file outside the log that the run's play depends on."""
        if self.rejudging:
            return {}
        settings = self.settings
        named = [plugins.file_of(each.reference) for each in self.components() if not each.is_built_in]
        program, *arguments = settings.command or [""]
        if not INTERPRETER.fullmatch(Path(program).name):
            arguments.append(shutil.which(program) or "")
        named += map(Path, arguments)
        named += (Path(path) for name in settings.files if (path := getattr(settings, name)))
        return file_digests(own_code(filter(None, named)))

    def redactor(self) -> Redactor:
        """It knows the run's own keys, and all others that this process can see."""
        return Redactor(known_keys(*(each.key_variable() for each in self.profiles().values())))

    def prompts(self) -> Prompts:
        """The run's own templates, and the installed ones where a later release added some."""
        return Prompts(default_templates(self.protocol) | self.templates)

    def prompt_builder(self, prompts: Prompts, *, native: bool | None = None) -> PromptBuilder:
        """A builder for one task. By default it writes tool calls in the format of the run's model."""
        if native is None:
            native = self.settings.model is None or self.settings.model.output_format == "tools"
        build_messages = protocol_named(self.protocol).build_messages
        model = self.settings.model
        reader = CallReader(native, self.settings.former.strict_calls or bool(model and model.strict_calls))
        asks_in_text = f"{self.protocol}/side_question.j2" in self.templates
        return PromptBuilder(self.protocol, build_messages, prompts, reader, asks_in_text)


def logged_settings(run: Run) -> Settings:
    return protocol_named(run.started.protocol).settings_type.model_validate(run.settings)


def played_alike(log: Log, parent: Run, fingerprint: str, *, before: float = math.inf) -> frozenset[str]:
    """Those of a run and its ancestors that had this fingerprint at some time `before` an event."""
    alike = set()
    for name in (parent.name, *(link.parent for link in lineage(log, parent))):
        for event in log.events(name, Started, Resumed, episode=""):
            if event.id < before and event.data.player == fingerprint:
                alike.add(event.run)
    return frozenset(alike)
