"""Importing InteractComp's published questions, encrypted or plain, and users' own in the same form."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

from ..clarify.episode import ROUNDS, ClarifyEpisode, Hidden, Visible
from ..episode import PROTECTED
from ..tables.tabular import InputRow, read_entries
from .published import differences, facts, fingerprint

BENCHMARK = "InteractComp"
_SCENARIO = "interactcomp"
_TEXTS = ("question", "answer", "context")
_LONGEST_ID = 200


def read_interactcomp(path: str | Path) -> Iterator[ClarifyEpisode]:
    """The episodes of a JSON Lines or CSV file. Raises `InputError` at the first bad line."""
    lines: dict[str, int] = {}
    for entry in read_entries(path, ("id", *_TEXTS)):
        episode = _episode(entry)
        if episode.id in lines:
            raise entry.error(f"the id `{episode.id}` is that of line {lines[episode.id]} too")
        lines[episode.id] = entry.line
        yield episode


def interactcomp_notes(episodes: Sequence[ClarifyEpisode]) -> tuple[str, ...]:
    """How some questions differ from the published ones."""
    published = {str(id): entry for id, entry in enumerate(facts(BENCHMARK).values(), 1)}
    given = {each.id: entry_fingerprint(each) for each in episodes}
    if not any(fingerprint(each.visible.question) in facts(BENCHMARK) for each in episodes):
        return (f"its questions are not those that {BENCHMARK} published.",)
    found = {
        "it lacks the ids": [id for id in published if id not in given],
        "it alters the ids": [id for id in published if given.get(id, published[id]) != published[id]],
        "it adds the ids": [id for id in given if id not in published],
    }
    return differences(BENCHMARK, found)


def entry_fingerprint(episode: ClarifyEpisode) -> str:
    hidden = episode.hidden
    return fingerprint([episode.visible.question, hidden.answer, hidden.context, episode.labels["domain"]])


def _episode(entry: InputRow) -> ClarifyEpisode:
    if canary := entry.optional("canary"):
        encrypted = [name for name in (*_TEXTS, "domain") if name in entry.values]
        plain = {name: _decrypted(entry, name, canary) for name in encrypted}
        entry = InputRow(entry.path, entry.line, {**entry.values, **plain})
    id = entry.required("id")
    if not id.isprintable() or len(id) > _LONGEST_ID:
        raise entry.error(f"`id` must be up to {_LONGEST_ID} printable characters")
    question, answer, context = map(entry.required, _TEXTS)
    is_protected = canary or fingerprint(question) in facts(BENCHMARK)  # someone may have decrypted it
    return ClarifyEpisode(
        id=id,
        scenario=_SCENARIO,
        labels={"domain": entry.optional("domain") or "general"}
        | ({PROTECTED: "true"} if is_protected else {}),
        certificate={},
        visible=Visible(question, ROUNDS),
        hidden=Hidden(answer, context),
    )


def _decrypted(entry: InputRow, name: str, canary: str) -> str:
    key = hashlib.sha256(canary.encode()).digest()
    try:
        data = base64.b64decode(entry.optional(name), validate=True)
        return bytes(byte ^ mask for byte, mask in zip(data, cycle(key))).decode()
    except ValueError:
        cause = f"`{name}` cannot be decrypted with this line's `canary`"
        raise entry.error(f"{cause}. If the line is plain text, remove `canary`") from None
