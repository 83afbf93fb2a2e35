"""The documents: written once from the documented policy, and cut into sections where the spec asks."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping

from msgspec.structs import replace

from ...language import ir
from ...language.evaluate import evaluator, written
from ..episode import Document, ServeEpisode
from ..model import TaskPlan
from .policy import Policy, describe_rules

POLICY = "policy"
"""The document that lists the rules. The compiler writes it, unless the author has."""
REQUESTS = "requests"
"""The document on how to handle each shape of request, which the compiler always writes."""

_PLAIN = (
    "Carry out what is asked if the policy allows it. If a rule blocks it, leave it undone and give that "
    "rule's verdict with its reason code. The tools do not check the policy for you. Change nothing else."
)
_ALTERNATIVES = (
    "Where a request has alternatives in order of preference, carry out the first admissible one and give no "
    "verdict on the others. If none is admissible, give the verdict and reason of the first."
)
_LINES = (
    "Where a request has several lines, judge each on the records as they stood before you changed anything. "
    "Carry out every allowed line, and give a verdict on each of the others. In `about`, give the id that "
    "tells that line from the rest."
)
_IN_ORDER = (
    "Where a request has steps that follow one another, take them in order, and judge each on the records as "
    "the earlier steps left them. Carry out every allowed step, and give a verdict on each of the others, "
    "with the id of what it concerns in `about`."
)
_QUESTION = "Answer a question from the records as they stood at its start. A question alone changes nothing."

_HEADING = re.compile(r"^## +(\S.*?)[ \t]*$", re.MULTILINE)


def write_documents(
    authored: Mapping[str, ir.Term], policy: Policy, tasks: Iterable[TaskPlan]
) -> tuple[Document, ...]:
    """The author's own documents, then the rules, then how to handle each shape of request."""
    tasks = [task for task in tasks if not task.kind.pitch]
    texts = {name: evaluator(text)(policy.values) for name, text in authored.items()}
    if POLICY not in texts and not all(task.kind.labels for task in tasks):
        texts[POLICY] = describe_rules(policy)
    if tasks:
        texts[REQUESTS] = "\n".join(dict.fromkeys(_handling(tasks, policy)))
    return tuple(Document(name, text) for name, text in texts.items())


def with_rule_documents(documents: tuple[Document, ...], policy: Policy) -> tuple[Document, ...]:
    """The documents of a scenario that has rules, and whose tasks are given."""
    texts = {document.name: document.text for document in documents}
    texts.setdefault(POLICY, describe_rules(policy))
    texts[REQUESTS] = "\n".join((_PLAIN, _ALTERNATIVES, _IN_ORDER))
    return tuple(Document(name, text) for name, text in texts.items())


def _handling(tasks: Iterable[TaskPlan], policy: Policy) -> Iterator[str]:
    for task in tasks:
        kind = task.kind
        if kind.labels:
            yield f"Look at the case, and answer with one of: {', '.join(map(written, kind.labels))}."
            continue
        yield _PLAIN
        if kind.request:
            if not all(map(_has_one_item, _line_terms(kind.request))):
                yield _ALTERNATIVES
            if not _has_one_item(kind.request):
                yield _IN_ORDER if kind.ordered else _LINES
        if kind.answer:
            yield _QUESTION
        if kind.refusal:
            absent = " or ".join(dict.fromkeys(task.missing.values()))
            usual = f"If the {absent} that a request names does not exist, change nothing."
            cause = evaluator(task.because)(policy.values) if task.because else usual
            yield f"{cause} [{kind.refusal[0]}, reason {kind.refusal[1]}]"


def _line_terms(request: ir.Term) -> tuple[ir.Term, ...]:
    """The terms of a request's lines. Each is a list of alternatives."""
    if isinstance(request, ir.Items):
        return request.items
    if isinstance(request, ir.Each):
        return (request.item,)
    return (request,)


def _has_one_item(items: ir.Term) -> bool:
    return isinstance(items, ir.Items) and len(items.items) == 1


def split_sections(text: str) -> tuple[str, list[tuple[str, str]]]:
    """What comes before the first `## ` heading, and then each heading with the text under it."""
    opening, *parts = _HEADING.split(text)
    bodies = (body.strip("\n") for body in parts[1::2])
    return opening.strip(), list(zip(parts[::2], bodies, strict=True))


def with_sections(episode: ServeEpisode, names: Container[str]) -> ServeEpisode:
    """The episode with some of its documents cut into sections."""
    documents = (_cut(each) if each.name in names else each for each in episode.visible.documents)
    return replace(episode, visible=replace(episode.visible, documents=tuple(documents)))


def _cut(document: Document) -> Document:
    """What precedes the first heading is a section too, and a repeated heading has both parts."""
    opening, parts = split_sections(document.text)
    sections = {"Introduction": opening} if opening else {}
    for heading, body in parts:
        sections[heading] = f"{sections.get(heading, '')}\n\n{body}".strip("\n")
    return replace(document, sections=sections)
