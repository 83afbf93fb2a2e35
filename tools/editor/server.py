"""The language server: `driftlab lsp`. It turns messages into calls of the modules beside it."""

from __future__ import annotations

import asyncio
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from .checker import inferred_type
from .cursor import EditorCursor, word_at, word_being_typed
from .documents import OpenDocuments
from .explanations import Suggestion, as_plain_markdown
from .outline import end_of, start_of
from .positions import PositionMap
from .publisher import DiagnosticsPublisher
from .suggestions import Suggester

_ITEM_KINDS = {
    "kind": types.CompletionItemKind.Keyword,
    "attribute": types.CompletionItemKind.Property,
    "word": types.CompletionItemKind.EnumMember,
    "function": types.CompletionItemKind.Function,
    "name": types.CompletionItemKind.Variable,
    "file": types.CompletionItemKind.File,
}
_CHANGES = (types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE)


class SpecServer(LanguageServer):
    def __init__(self) -> None:
        # Specs are small, and with whole texts the server's copy cannot drift from the editor's.
        super().__init__("driftlab", version("driftlab"), types.TextDocumentSyncKind.Full)
        self.publisher = DiagnosticsPublisher(self)
        for method in _CHANGES:
            self.feature(method)(_changed)
        triggers = types.CompletionOptions(trigger_characters=[".", '"'])
        self.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(_complete)
        self.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
        self.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)


@dataclass(frozen=True)
class _RequestPlace:
    documents: OpenDocuments
    path: Path
    positions: PositionMap
    offset: int

    @classmethod
    def of(cls, server: SpecServer, uri: str, position: types.Position) -> _RequestPlace:
        documents = OpenDocuments(server.workspace)
        path = documents.path(uri)
        positions = documents.positions(path)
        return cls(documents, path, positions, positions.offset(position))

    def word(self) -> EditorCursor | None:
        return word_at(self.path, self.positions.text, self.offset)


def _changed(ls: SpecServer, params: types.DidOpenTextDocumentParams) -> None:
    ls.publisher.note_change(params.text_document.uri)


def _complete(ls: SpecServer, params: types.CompletionParams) -> list[types.CompletionItem]:
    place = _RequestPlace.of(ls, params.text_document.uri, params.position)
    cursor = word_being_typed(place.path, place.positions.text, place.offset)
    if cursor is None or not _is_invited(cursor, params.context):
        return []
    quote = 1 if cursor.word.type == "STRING" else 0
    typed = place.positions.range(start_of(cursor.word) + quote, place.offset)
    top = place.positions.range(_first_code_line(cursor), _first_code_line(cursor))
    items = []
    for rank, suggestion in enumerate(Suggester(cursor, place.documents.files()).suggestions()):
        text = suggestion.label
        if suggestion.category == "attribute" and cursor.part == "kind" and not cursor.after:
            text += " = "
        if quote:
            text = re.sub(r'["\\{}]', r"\\\g<0>", text)
        use_lines = [types.TextEdit(top, f'use "{suggestion.needs_use}"\n')] if suggestion.needs_use else None
        items.append(
            types.CompletionItem(
                suggestion.label,
                kind=_ITEM_KINDS[suggestion.category],
                detail=" ".join(suggestion.signature.split()),
                documentation=_markdown(suggestion.about),
                sort_text=f"{rank:05}",
                text_edit=types.TextEdit(typed, text),
                additional_text_edits=use_lines,
            )
        )
    return items


def _is_invited(cursor: EditorCursor, context: types.CompletionContext | None) -> bool:
    """The dots of a range and a closing quote are trigger characters too, but begin no word."""
    if context is None or not context.trigger_character:
        return True
    return cursor.previous == "." or cursor.word.type == "STRING"


def _first_code_line(cursor: EditorCursor) -> int:
    """Where a new `use` line goes: below the comments that open the file."""
    starts = (start_of(statement.head[0]) for statement in cursor.file.children if statement.head)
    return next(starts, 0)


async def _hover(ls: SpecServer, params: types.HoverParams) -> types.Hover | None:
    place = _RequestPlace.of(ls, params.text_document.uri, params.position)
    cursor = place.word()
    written = cursor and Suggester(cursor, place.documents.files()).written()
    if not (cursor and written):
        return None
    start, end = start_of(cursor.word), end_of(cursor.word)
    scenario = [cursor.statement, *cursor.statement.ancestors()][-2].name
    found = None
    if scenario and cursor.part != "kind":
        files = place.documents.files()
        found = await asyncio.to_thread(inferred_type, place.path, files, str(scenario), start, end)
    return types.Hover(_markdown(_explanation(written, found)), place.positions.range(start, end))


def _explanation(written: Suggestion, found_type: str | None) -> str:
    # The fence is longer than any run of backticks in the author's text.
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", written.signature)), default=0))
    paragraphs = [f"{fence}drift\n{written.signature}\n{fence}"]
    if found_type:
        paragraphs.append(f"Type: {as_plain_markdown(found_type.replace('`', ''))}.")
    return "\n\n".join(filter(None, [*paragraphs, written.about]))


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def _definition(ls: SpecServer, params: types.DefinitionParams) -> types.Location | None:
    place = _RequestPlace.of(ls, params.text_document.uri, params.position)
    cursor, documents = place.word(), place.documents
    if cursor is None:
        return None
    suggester = Suggester(cursor, documents.files())
    if used := suggester.spec.used_file(cursor.statement):
        return types.Location(documents.uri(used.path), documents.positions(used.path).range(0, 0))
    written = suggester.written()
    if written is None or written.symbol is None:
        return None
    path, name = written.symbol.statement.path, written.symbol.name
    return types.Location(documents.uri(path), documents.positions(path).range(start_of(name), end_of(name)))
