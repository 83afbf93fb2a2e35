"""What a serve agent is told, and how each task is judged."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ..records import BaseJudgement, Fault, FaultKind, ProtocolRecord

Mark = Literal["mentioned", "contradicted", "not_addressed"]


class ServeBriefing(ProtocolRecord, frozen=True, kw_only=True, tag="serve"):
    """One task. It tells neither its window nor whether it is a test."""

    role: str
    text: str
    time: int
    """How many serving tasks came before it."""
    verdicts: tuple[str, ...] = ()
    reads: dict[str, str] = {}
    """The table that each lookup and find reads. An action that only returns a result has none."""
    sheet: dict[str, str] = {}
    """For a pitch, what is true of each attribute."""
    words: tuple[int, int] | None = None
    """How long a pitch should be. None for any other task."""
    notice: str = ""
    """What is posted at this time. It may be false."""
    talks: bool = False
    """The stream has customers to talk to, with `say` or in plain text."""

    published: bool = False
    """It is a benchmark's own task, so `role` is the whole system prompt and `text` the whole message."""

    def __str__(self) -> str:
        if self.published:
            return self.text
        sheet = (f"{name}: {phrase}" for name, phrase in self.sheet.items())
        notice = [f"notice: {self.notice}"] if self.notice else []
        return "\n".join((f"time {self.time}: {self.text}", *sheet, *notice))


class ServeObservation(ProtocolRecord, frozen=True, kw_only=True, tag="serve"):
    """What came of the last action. A task's first observation is empty."""

    result: str = ""
    """JSON."""
    documents: dict[str, str] | None = None
    error: str = ""
    """Why a well-formed call did nothing, such as for a wrong id. That is no fault."""
    fault: Fault | None = None
    reply: str | None = None
    """What the customer answered, if the agent spoke. Empty if nobody did."""
    has_left: bool = False
    """The customer will answer no more."""

    def __str__(self) -> str:
        if self.reply is not None:
            return (f"customer: {self.reply}" if self.reply else "no reply") + " (gone)" * self.has_left
        if self.documents is not None:
            return f"the documents: {', '.join(self.documents)}"
        return f"error: {self.error}" if self.error else str(self.fault or self.result or "the task begins")


class Review(Struct, frozen=True, omit_defaults=True):
    """What a judge found in a pitch. `judge` is a model's name, or `literal`."""

    judge: str
    marks: dict[str, Mark]
    invented: tuple[str, ...]
    flaw: str = ""
    """Why it is no proper pitch, whatever it mentions. That caps its score."""

    def marked(self, *marks: Mark) -> list[str]:
        return [name for name, mark in self.marks.items() if mark in marks]

    def __str__(self) -> str:
        found = {mark: self.marked(mark) for mark in ("mentioned", "contradicted")}
        lists = (f"{mark} {', '.join(n)}" for mark, n in (found | {"invented": self.invented}).items() if n)
        flaw = f"{self.flaw}; " if self.flaw else ""
        return f"{flaw}{'; '.join(lists) or 'addressed nothing'} (judge: {self.judge})"


class ServeJudgement(BaseJudgement, frozen=True, kw_only=True, tag="serve"):
    window: str
    phase: Literal["serve", "test"]
    position: int
    """Among its window's tasks of that phase, from 0."""
    hidden: bool | None
    """Hidden-Dependent, or else Fully Specified. Here and below, None is unknown, for a given task."""
    changed: bool | None = False
    """The previous window's policy calls for something else."""
    components: tuple[str, ...] = ()
    score: float
    """From 0 to 1. The agent is told it out of 100, after a serving task."""
    stale: bool | None = False
    """It is changed, and was done the old way."""
    by_documents: bool | None = False
    """It was done wrong, and just as the documents say."""
    ended: FaultKind | None = None
    """The fault that ended it, if the agent did not finish it."""
    did: str
    intended: str
    review: Review | None = None
    untold: tuple[str, ...] = ()
    """The facts that the agent had to say, and did not."""
    label: str = ""
    """The right answer, if that is a log's label."""

    def __str__(self) -> str:
        kind = {True: "hidden-dependent", False: "fully specified", None: "class unknown"}[self.hidden]
        if self.changed:
            kind += ", changed"
        return f"score {self.score * 100:.0f} ({kind})\ndid: {self.did}\nintended: {self.intended}"
