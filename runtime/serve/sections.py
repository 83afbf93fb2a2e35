"""Reading documents one section at a time."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ...compiler.serve.episode import Document
from ...compiler.serve.world import ToolError


def read_section(documents: Iterable[Document], name: str, section: str) -> str:
    """One section or, without `section`, the names of all. A document that has none is given whole."""
    by_name = {document.name: document for document in documents}
    if name not in by_name:
        raise ToolError(f"There is no such document. There are: {', '.join(by_name)}.")
    sections = by_name[name].sections
    if not sections:
        return by_name[name].text
    if not section:
        return json.dumps(list(sections), ensure_ascii=False)
    if section not in sections:
        raise ToolError(f"`{name}` has no such section. It has: {', '.join(sections)}.")
    return sections[section]
