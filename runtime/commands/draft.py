"""A model writes a spec, the compiler checks it, and a second pass reviews its sense.

    write -> check -> (repair -> check)* -> review -> (revise -> check ... -> review)?

Calls go through the gateway. A job is known by all that decides its requests, so doing the same job again
reads its recorded calls and pays only for the rest: that is how a batch resumes.
"""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Literal, TypeVar

import anyio
import msgspec
from msgspec import Struct

from ... import compiler, prompts
from ...compiler.language.spec_text import SpecText
from ...compiler.registry import compiler_of
from ...compiler.starters import starter
from ...eventlog.encoding import digest, encode, safe
from ...eventlog.events import Event, Planned
from ...eventlog.messages import Message, Reply, Request
from ...eventlog.metrics.usage import Usage
from ...eventlog.store.writer import Writer
from ..config.model_profile import load_profile
from ..config.secrets import Redactor, known_keys
from ..engine.executor import Committer
from ..engine.gateway import Gateway
from ..engine.recorder import Recorder
from ..engine.recording import Recording
from ..engine.run_state import RunState
from ..engine.scheduler import Monitor, supervise
from ..errors import Paused, ServiceError
from ..models.client import ModelClient
from ..replies.reasoning import said
from ..replies.verdicts import Unreadable, only_object
from . import run_setup

T = TypeVar("T")

RUN = "drafts"

_DIAGNOSTICS_SHOWN = 12
_FENCED = re.compile(r"^[ \t]*```[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)


class Concern(Struct, frozen=True):
    aspect: Literal["units", "directions", "actions", "change", "other"]
    where: str
    problem: str


class SpecDraft(Struct):
    """`accepted`: it compiles, and the review found nothing. `flagged`: it compiles, with `concerns`.

    `rejected`: it never compiled. `unfinished`: a call failed, or the run was stopped. `problem` says why.
    """

    name: str
    status: Literal["accepted", "flagged", "rejected", "unfinished"] = "unfinished"
    text: str = ""
    concerns: list[Concern] = []
    problem: str = ""

    def reviewed(self, text: str, concerns: list[Concern]) -> None:
        self.text, self.concerns, self.status = text, concerns, "flagged" if concerns else "accepted"


class SpecDrafter:
    """One model, its prompts, and the log of its calls."""

    def __init__(
        self, model: str, log: str | os.PathLike[str], templates: str | None, monitor: Monitor
    ) -> None:
        self._client = ModelClient(load_profile(model))
        self._templates = run_setup.overridden(prompts.bundled("draft"), templates)
        self._prompts = prompts.Prompts(self._templates)
        self._log, self._monitor = log, monitor
        self._state = RunState(RUN)

    @property
    def usage(self) -> Usage:
        """What was paid for this time."""
        return self._state.meter.usage()

    def draft(self, subjects: dict[str, str], protocol: str, repairs: int) -> list[SpecDraft]:
        """A draft for each subject, by the name that it is to have."""
        example, advice = starter("example", protocol), compiler_of(protocol).drafting_advice
        write = partial(self._message, "write", protocol=protocol, example=example, advice=advice)
        asks = {name: write(name=name, subject=safe(subject)) for name, subject in subjects.items()}
        return self._do(partial(self._draft, repairs=repairs), asks)

    def review(self, specs: dict[str, SpecText]) -> list[SpecDraft]:
        """A review of each spec, by its name."""

        async def review(gateway: Gateway, draft: SpecDraft, spec: SpecText) -> None:
            draft.reviewed(spec.files[spec.entry], await self._review(gateway, spec))

        return self._do(review, specs)

    def _message(self, template: str, **variables: object) -> Message:
        return Message("user", self._prompts.render(f"draft/{template}.j2", **variables))

    async def _draft(self, gateway: Gateway, draft: SpecDraft, ask: Message, repairs: int) -> None:
        request = (ask,)
        for _ in ("the first version", "one revision"):
            text, problem = await self._write(gateway, draft.name, request, repairs)
            if problem:
                if not draft.text:  # a revision that fails leaves the version that compiled
                    draft.status, draft.text, draft.problem = "rejected", text, problem
                return
            draft.reviewed(text, await self._review(gateway, _spec(draft.name, text)))
            if not draft.concerns:
                return
            request = (ask, _as_reply(text), self._message("revise", concerns=draft.concerns))

    async def _write(
        self, gateway: Gateway, name: str, request: tuple[Message, ...], repairs: int
    ) -> tuple[str, str]:
        """The last text that the model wrote, and what the compiler has against it."""
        sent, text, problem = request, "", ""
        for _ in range(1 + repairs):
            text = _spec_in(await gateway.chat("author", Request(sent)))
            if not (problem := _diagnostics(_spec(name, text))):
                break
            # Only the latest version goes back, so that repairs do not outgrow the context.
            sent = (*request, _as_reply(text), self._message("repair", diagnostics=problem))
        return text, problem

    async def _review(self, gateway: Gateway, spec: SpecText) -> list[Concern]:
        request = Request((self._message("review", files=spec.files),))
        return await gateway.ask(
            "reviewer", request, _concerns, lambda why: self._message("again", why=why).text
        )

    def _do(
        self, job: Callable[[Gateway, SpecDraft, T], Awaitable[None]], subjects: Mapping[str, T]
    ) -> list[SpecDraft]:
        drafts, state = [SpecDraft(name) for name in subjects], self._state
        state.planned = len(drafts)
        setting = (self._client.profile.identity(), self._templates, version("driftlab"))
        models = {"author": self._client, "reviewer": self._client}

        async def do(draft: SpecDraft, subject: T) -> None:
            key = digest(encode((setting, subject)))
            plan = Event(RUN, key, 0, "", "", 0, Planned(draft.name, {}, "", (), 0))
            recorder = Recorder(Recording.read(writer, RUN, plan), committer, Redactor(known_keys()))
            try:
                await job(Gateway(recorder, models, state, draft.name, "draft"), draft, subject)
                state.judged += 1
            except (ServiceError, Paused) as error:
                draft.status, draft.problem = "unfinished", str(error)
                if isinstance(error, Paused):
                    state.stop(str(error))

        async def do_all() -> None:
            async with self._client, anyio.create_task_group() as group:
                for draft in drafts:
                    group.start_soon(do, draft, subjects[draft.name])

        with Writer(self._log, create=True) as writer:
            committer = Committer(writer, {RUN: state})
            supervise(do_all, [state], self._monitor)
        return drafts


def _spec(name: str, text: str) -> SpecText:
    """With no other file to `use`, a draft cannot have any of the user's quoted back to the model."""
    return SpecText(f"{name}.drift", {f"{name}.drift": text})


def _as_reply(text: str) -> Message:
    return Message("assistant", f"```drift\n{text}```")


def _spec_in(reply: Reply) -> str:
    text = said(reply.message)
    return max(_FENCED.findall(text) or [text], key=len).strip() + "\n"


def _diagnostics(spec: SpecText) -> str:
    try:
        trials = compiler.check(spec)
    except compiler.SpecError as error:
        return str(compiler.SpecError(error.diagnostics[:_DIAGNOSTICS_SHOWN]))
    return "" if trials else "The file has no scenario that can be played. It needs a timeline."


def _concerns(reply: Reply) -> list[Concern]:
    try:
        return msgspec.convert(safe(only_object(reply, "concerns")["concerns"]), list[Concern])
    except msgspec.ValidationError as error:
        raise Unreadable(str(error)) from None
