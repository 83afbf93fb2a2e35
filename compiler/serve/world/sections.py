"""Cutting a Markdown document into the sections that an agent reads one at a time."""

from __future__ import annotations

import re
from collections.abc import Container

from msgspec.structs import replace

from ..episode import Document, ServeEpisode

_HEADING = re.compile(r"^## +(\S.*?)[ \t]*$", re.MULTILINE)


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
