"""Searching without a network: BM25 over a generated question's pages, or over a user's corpus."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from ...compiler.clarify.episode import Library
from ...compiler.clarify.library import RESULTS, mentions, page_text, words
from ...compiler.errors import InputError
from ...compiler.tables.tabular import InputRow, read_entries
from ...eventlog.encoding import digest, encode
from ...eventlog.records import Hit
from ..models.rate_limit import Watcher
from ..retrieval.bm25 import Bm25Index, tokens
from .modes import LOCAL

EXCERPT_CHARACTERS = 1_000

_QUOTED = re.compile(r'((?<!\S)-)?["“]([^"“”]*)["”]')


class LocalSearchEngine:
    """In a query, `"some words"` must appear in a page, and `-"a title"` leaves that page out."""

    def __init__(self, name: str, pages: Sequence[Hit], *, excerpts: bool) -> None:
        self.name = name
        self._pages = pages
        self._excerpts = excerpts
        self._words: dict[int, tuple[str, str]] = {}

    @cached_property
    def _index(self) -> Bm25Index:
        return Bm25Index(f"{page.title}\n{page.text}" for page in self._pages)

    async def search(self, query: str, watcher: Watcher) -> list[Hit]:
        quoted = [(sign, words(text)) for sign, text in _QUOTED.findall(query)]
        required = [text for sign, text in quoted if not sign]
        unwanted = {text for sign, text in quoted if sign}
        wanted = _QUOTED.sub(lambda match: " " if match[1] else f" {match[2]} ", query)
        ranked = self._index.top(wanted, len(self._pages) if quoted else RESULTS)
        if required and not ranked and not tokens(wanted):
            ranked = range(len(self._pages))  # symbols can be quoted, but not ranked
        found = (self._pages[page] for page in ranked if self._fits(page, required, unwanted))
        hits = list(islice(found, RESULTS))
        return [Hit(h.title, _excerpt(h.text, wanted), h.url) for h in hits] if self._excerpts else hits

    def _fits(self, page: int, required: Sequence[str], unwanted: set[str]) -> bool:
        if not required and not unwanted:
            return True
        if page not in self._words:
            title = words(self._pages[page].title)
            self._words[page] = title, f"{title} {words(self._pages[page].text)}"
        title, whole = self._words[page]
        return title not in unwanted and all(mentions(whole, text) for text in required)


def _excerpt(text: str, query: str) -> str:
    """The stretch of a long text that has most of the query's words."""
    if len(text) <= EXCERPT_CHARACTERS:
        return text
    wanted, step = set(tokens(query)), EXCERPT_CHARACTERS // 2
    starts = range(0, len(text) - step, step)
    start = max(starts, key=lambda at: len(wanted.intersection(tokens(text[at : at + EXCERPT_CHARACTERS]))))
    end = start + EXCERPT_CHARACTERS
    before = "…" if start > 0 else ""
    after = "…" if end < len(text) else ""
    return before + text[start:end] + after


@lru_cache(maxsize=16)
def library_search(library: Library | None) -> LocalSearchEngine:
    """The engine over a question's own pages. Many questions have the same ones, and so share an index."""
    pages = [Hit(t, page_text(library.facts(n))) for n, t in enumerate(library.titles)] if library else []
    return LocalSearchEngine(LOCAL, pages, excerpts=False)


def corpus_search(path: str) -> LocalSearchEngine:
    """The engine over a user's file, named after its content. Raises `InputError` at the first bad line."""
    pages = list(map(_page, read_entries(path, ("text",))))
    if not pages:
        raise InputError(f'{path}: holds no pages. Write one a line: {{"title": "…", "text": "…"}}')
    return LocalSearchEngine(f"{Path(path).name}@{digest(encode(pages))[:12]}", pages, excerpts=True)


def _page(entry: InputRow) -> Hit:
    name = next((name for name in ("text", "contents", "content") if name in entry.values), "text")
    return Hit(entry.optional("title") or entry.optional("id"), entry.required(name), entry.optional("url"))
