"""Reading documents one section at a time."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ...compiler.serve.episode import Document
from ...compiler.serve.world import ToolError


def read_section(documents: Iterable[Document], name: str, section: str, *, exact: bool = False) -> str:
    """One section or, without `section`, the names of all. A document that has none is given whole.

    Unless `exact`, a section can be named in any case, as a choice's word can.
    """
    by_name = {document.name: document for document in documents}
    if name not in by_name:
        raise ToolError(f"There is no such document. There are: {', '.join(by_name)}.")
    sections = by_name[name].sections
    if not sections:
        return by_name[name].text
    if not section:
        return json.dumps(list(sections), ensure_ascii=False)
    if section not in sections and not exact:
        wanted = section.strip().casefold()
        section = next((heading for heading in sections if heading.casefold() == wanted), section)
    if section not in sections:
        raise ToolError(f"`{name}` has no such section. It has: {', '.join(sections)}.")
    return sections[section]
