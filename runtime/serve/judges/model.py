"""Asking a model what a pitch says of each attribute, and reading its reply strictly."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, NamedTuple, get_args

from ....compiler.serve.world.outcome import SheetAttribute
from ....eventlog.encoding import safe
from ....eventlog.messages import Message, Reply, Request
from ....eventlog.serve.records import Mark, Review
from ....prompts import Prompts
from ...core.caller import Caller
from ...replies.verdicts import Unreadable, only_object


class Submission(NamedTuple):
    """A pitch, with the task's text and the sheet that it was written from."""

    task: str
    sheet: tuple[SheetAttribute, ...]
    pitch: str
    fewest_words: int = 0
    """With fewer, the literal judge finds it too short. A model is not told of this."""


async def ask_judge(submission: Submission, model: str, caller: Caller, prompts: Prompts) -> Review:
    """Raises `ServiceError` if the judge fails, or stays unreadable."""
    sheet = {attribute.name: attribute.phrase for attribute in submission.sheet}
    case = prompts.render("serve/judge_case.j2", task=submission.task, sheet=sheet, pitch=submission.pitch)
    messages = (Message("system", prompts.render("serve/judge.j2")), Message("user", case))
    return await caller.ask(
        "judge",
        Request(messages),
        partial(_read_review, model=model, names=list(sheet)),
        lambda why: prompts.render("serve/judge_again.j2", why=why),
    )


def _read_review(reply: Reply, model: str, names: list[str]) -> Review:
    found = only_object(reply, "attributes", "invented")
    marks, invented = found.get("attributes"), found.get("invented")
    if not isinstance(marks, dict) or marks.keys() != set(names):
        raise Unreadable(f"`attributes` must be an object with exactly these keys: {', '.join(names)}")
    if not isinstance(invented, list) or not all(isinstance(claim, str) for claim in invented):
        raise Unreadable("`invented` must be a list of strings")
    claims = dict.fromkeys(safe(claim.strip()) for claim in invented if claim.strip())
    if any(claim.casefold().rstrip(".") in ("none", "n/a", "nothing") for claim in claims):
        raise Unreadable("`invented` must be empty if there are no invented claims")
    return Review(model, {name: _mark(name, marks[name]) for name in names}, tuple(claims))


def _mark(name: str, given: Any) -> Mark:
    for mark in get_args(Mark):
        if isinstance(given, str) and re.sub(r"[ -]", "_", given.strip().casefold()) == mark:
            return mark
    raise Unreadable(f"`{name}` must be one of {', '.join(get_args(Mark))}")
