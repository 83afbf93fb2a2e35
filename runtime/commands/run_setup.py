"""What it takes to begin a run, whether from episodes or from another run: a name, prompts, a first event."""

from __future__ import annotations

import os
import platform
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...compiler.errors import InputError, suggest
from ...compiler.files import read_text
from ...compiler.language.spec_text import SpecText
from ...compiler.scenario import secret_seed
from ...eventlog.encoding import encode
from ...eventlog.events import Data, Event, Resumed, Started
from ...eventlog.metrics.coordinates import SECRET, shown_seed
from ...eventlog.metrics.seal import Seal
from ...eventlog.registry import package_of
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log
from ...prompts import FOLDER, PromptError, Prompts
from .. import cluster
from ..config import plugins
from ..config.model_profile import OPERATIONAL, ModelProfile
from ..config.secrets import masked_command, variable
from ..core.agent import Agent
from ..core.method import Method
from ..engine.executor import Executor
from ..engine.rounds import rules_of
from ..engine.run_config import RunConfig
from ..engine.runner import RunContext
from ..engine.scheduler import Monitor

PathName = str | os.PathLike[str]
AgentName = str | type[Agent]
MethodName = str | type[Method]


def executor_at(address: str | None, monitor: Monitor) -> Executor:
    """This process, or the Dask cluster at a scheduler's address or `local:N`."""
    if address is None:
        return Executor()
    return cluster.connect(address, monitor.announce)


def secret_of(log: Log | None) -> int:
    """What `--seed secret` stands for: the secret seed that the log's runs have, or else a new one."""
    runs = log.readable_runs()[0] if log else []
    known = {run.seed for run in runs if shown_seed(run.seed) == SECRET}
    if log and len(known) > 1:
        raise InputError(
            f"{log.path} has several secret seeds. Give one by its number, which `driftlab score "
            "--show-seed` prints, or use another --log."
        )
    return known.pop() if known else secret_seed()


def event(run: str, data: Data, episode: str = "", repeat: int = 0, task: str = "") -> Event[Data]:
    """An event that belongs to no place."""
    return Event(run, episode, repeat, task, "", round(time.time(), 3), data)


def claim(log: Log, names: Sequence[str]) -> None:
    """Make sure that new runs may have these names."""
    check_names(names)
    taken = log.names()
    for name in names:
        if name in taken:
            raise InputError(
                f"{log.path} has a run called `{name}` already. Go on with it by `driftlab resume`, "
                "or give this one another --name."
            )


def check_names(names: Sequence[str]) -> None:
    """Make sure that these can name as many runs."""
    for index, name in enumerate(names):
        if not name.strip() or not name.isprintable() or len(name) > 200:
            raise InputError(f"{name!r} cannot name a run. Use up to 200 printable characters.")
        if name in names[:index]:
            raise InputError(
                f"Two runs would be called `{name}`. Give their profiles, plug-ins or specs different names."
            )


def overridden(prompts: dict[str, str], folder: str | None) -> dict[str, str]:
    """The prompts, with those in a user's folder in their place."""
    if folder is None:
        return prompts
    own = {path.relative_to(folder).as_posix(): path for path in sorted(Path(folder).rglob("*.j2"))}
    known = [path.relative_to(FOLDER).as_posix() for path in sorted(FOLDER.rglob("*.j2"))]
    for name, path in own.items():
        if name not in known and name not in prompts:
            raise InputError(f"{path}: there is no prompt `{name}` to override. {suggest(name, prompts)}")
    texts = {name: read_text(path, max_bytes=1_000_000) for name, path in own.items() if name in prompts}
    if not texts:
        raise InputError(f"{folder}: holds none of {', '.join(prompts)}. `driftlab prompts` writes them out.")
    try:
        Prompts(texts).check()
    except PromptError as error:
        raise InputError(f"{folder}/{error}") from None
    return prompts | texts


def override_notes(spec: SpecText | None) -> list[str]:
    """What a run's scores say of the `--set`s that its episodes were compiled with."""
    if spec is None or not spec.overrides:
        return []
    return [f"its spec was changed by --set {', --set '.join(spec.overrides)}."]


def started(
    config: RunConfig,
    batch: Batch,
    source: str,
    spec: str | None,
    notes: Iterable[str],
    lasting_notes: Iterable[str] = (),
    **more: Any,
) -> Event[Data]:
    """A run's first event, with `more` of its fields. Its prompts go into `batch`."""
    settings = config.settings
    if masked_command(settings.command) != list(settings.command) or config.redactor().finds(
        encode([settings.stored(), config.templates])
    ):
        raise InputError(
            f"`{config.run}` has a key in its command, options or prompts, and those are stored in the log. "
            "Put it in an environment variable."
        )
    lasting = tuple(dict.fromkeys([*config.lasting_notes(), *lasting_notes]))
    data = Started(
        protocol=config.protocol,
        package=package_of(config.protocol),
        source=source,
        agent=" with ".join(filter(None, [settings.agent_label, settings.model and settings.model.model])),
        player=config.fingerprint(),
        settings=settings.stored(),
        prompts=batch.add_text(encode(config.templates)),
        versions={"driftlab": version("driftlab"), "python": platform.python_version()},
        spec=spec,
        notes=tuple(dict.fromkeys([*notes, *lasting])),
        lasting_notes=lasting,
        reads=config.files_read(),
        **more,
    )
    return event(config.run, data)


def resumed(config: RunConfig) -> Event[Data]:
    """The event with which a logged run goes on, under these settings."""
    return event(
        config.run,
        Resumed(config.settings.stored(), config.fingerprint(), config.files_read(), version("driftlab")),
    )


def checking_rules(log: Log, contexts: Sequence[RunContext]) -> Iterator[Batch]:
    """The end of the transaction that begins some runs, so that a refused `--until` writes nothing."""
    for _ in rules_of(log, contexts):
        yield Batch()


def profile_differences(
    logged: Sequence[ModelProfile | None], given: ModelProfile, role: str, path: str
) -> list[str]:
    """How a profile differs from each logged one in what may not change. It must be like one of them."""

    def difference(profile: ModelProfile | None) -> str:
        if profile is None:
            return "the run has none"
        old, new = (each.model_dump(exclude=set(OPERATIONAL)) for each in (profile, given))
        return ", ".join(
            f"`{key}` was {old[key]!r} and is {new[key]!r}" for key in old if old[key] != new[key]
        )

    differences = [difference(profile) for profile in logged]
    if all(differences):
        instead = {
            "model": " To go on with another, fork the run.",
            "judge": " For another, rejudge the run.",
        }
        raise InputError(
            f"{path}: is not the {role} that was logged: {min(differences, key=len)}. Only its endpoint, "
            f"key, context, limits, timeout and retries may change.{instead.get(role, '')}"
        )
    return differences


def announcements(config: RunConfig) -> list[str]:
    """Where a run from a log will send its calls and keys, and whose code it will run."""
    lines = []
    for role, profile in config.profiles().items():
        if role != "method":  # it has the agent's model
            lines.append(f"the {role} is {profile.model} at {_destination(profile)}")
    for component in config.components():
        if not component.is_built_in:
            lines.append(f"the {component.kind} is the plug-in {plugins.describe(component.reference)}")
    if not config.rejudging:
        if config.settings.command:
            sealed = Seal.of([config.settings.stored()])
            lines += [f"the agent is the program {shlex.join(config.settings.command)}", *sealed.notes()]
        lines += config.settings.destinations()
    return [f"{config.run}: {line}" for line in lines]


def _destination(profile: ModelProfile) -> str:
    only_workers_know = profile.base_url_env and not variable(profile.base_url_env)
    where = f"the address in {profile.base_url_env}" if only_workers_know else profile.endpoint()
    key = profile.key_variable()
    return f"{where}, with the key in {key}" if key else where


def changed_files(log: Log, config: RunConfig) -> list[str]:
    """Those that a logged run read when it last began, and that differ now."""
    *_, last = log.events(config.run, Started, Resumed, episode="")
    then, now = last.data.reads, config.files_read()
    return sorted(name for name in then.keys() | now.keys() if then and then.get(name) != now.get(name))
