"""The language server: `driftlab lsp`. It turns messages into calls of the modules beside it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from ...compiler.language import syntax
from ...compiler.language.recovery import parse_unfinished
from ...compiler.language.types import UNKNOWN, Type
from .cursor import EditorCursor, WordPlace, cursor_at
from .diagnostics import DiagnosticsPublisher
from .documents import OpenDocuments
from .suggestions import Suggestion, as_plain_markdown, meaning, suggestions

_Answer = TypeVar("_Answer")
_Request = types.CompletionParams | types.HoverParams | types.DefinitionParams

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
        self.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(_in_a_thread(_complete))
        self.feature(types.TEXT_DOCUMENT_HOVER)(_in_a_thread(_hover))
        self.feature(types.TEXT_DOCUMENT_DEFINITION)(_in_a_thread(_definition))


def _changed(ls: SpecServer, params: types.DidOpenTextDocumentParams) -> None:
    ls.publisher.note_change(params.text_document.uri)


def _in_a_thread(answer: Callable[[OpenDocuments, Any], _Answer]) -> Callable[..., Awaitable[_Answer]]:
    """An answer may need a check, during which edits must still come in and diagnostics go out."""

    async def handle(ls: SpecServer, params: Any) -> _Answer:
        return await asyncio.to_thread(answer, OpenDocuments(ls.workspace), params)

    return handle


def _cursor(documents: OpenDocuments, params: _Request, *, typing: bool = False) -> EditorCursor | None:
    path = documents.path(params.text_document.uri)
    positions = documents.positions(path)
    offset = positions.offset(params.position)
    return cursor_at(path, {**documents.texts, path: positions.text}, offset, typing=typing)


def _complete(documents: OpenDocuments, params: types.CompletionParams) -> list[types.CompletionItem]:
    cursor = _cursor(documents, params, typing=True)
    if cursor is None or not _is_invited(cursor.place, params.context):
        return []
    place, positions = cursor.place, documents.positions(cursor.path)
    is_text = isinstance(place.word, syntax.String)
    typed = positions.range(place.word.span.start + is_text, positions.offset(params.position))
    is_alone = place.statement.span == place.word.span
    # A new `use` line goes below the comments that open the file.
    top = parse_unfinished(place.word.span.file)[0].span.start
    items = []
    for rank, suggestion in enumerate(suggestions(cursor)):
        text = suggestion.label
        if suggestion.category == "attribute" and is_alone:
            text += " = "
        if is_text:
            text = re.sub(r'["\\{}]', r"\\\g<0>", text)
        use_lines = None
        if suggestion.needs_use:
            use_lines = [types.TextEdit(positions.range(top, top), f'use "{suggestion.needs_use}"\n')]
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


def _is_invited(place: WordPlace, context: types.CompletionContext | None) -> bool:
    """The dots of a range and a closing quote are trigger characters too, but begin no word."""
    if context is None or not context.trigger_character:
        return True
    return place.member is not None or isinstance(place.word, syntax.String)


def _hover(documents: OpenDocuments, params: types.HoverParams) -> types.Hover | None:
    cursor = _cursor(documents, params)
    written = cursor and meaning(cursor)
    if not (cursor and written):
        return None
    word = documents.location(cursor.place.word.span).range
    return types.Hover(_markdown(_explanation(written, cursor.type)), word)


def _explanation(written: Suggestion, found: Type) -> str:
    # The fence is longer than any run of backticks in the author's text.
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", written.signature)), default=0))
    paragraphs = [f"{fence}drift\n{written.signature}\n{fence}"]
    if found != UNKNOWN:
        paragraphs.append(f"Type: {as_plain_markdown(str(found).replace('`', ''))}.")
    return "\n\n".join(filter(None, [*paragraphs, written.about]))


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def _definition(documents: OpenDocuments, params: types.DefinitionParams) -> types.Location | None:
    cursor = _cursor(documents, params)
    if cursor is None:
        return None
    line = cursor.place.statement
    if isinstance(line, syntax.Use) and (used := cursor.module.uses.get(line.path.span)):
        return types.Location(documents.uri(used), documents.positions(used).range(0, 0))
    written = meaning(cursor)
    return documents.location(written.definition) if written and written.definition else None
