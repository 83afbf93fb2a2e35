"""The editor's open documents at one moment."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import quote

from pygls.uris import to_fs_path
from pygls.workspace import Workspace

from ...compiler.errors import InputError
from ...compiler.files import read_text
from ...compiler.language.loader import MAX_SPEC_BYTES, SpecFiles, real_path
from .positions import PositionMap


class OpenDocuments:
    """A copy, so that a check in another thread sees no edit that comes after its start."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = Path(workspace.root_path or ".")
        self._codec = workspace.position_codec
        documents = {self.path(each.uri): each for each in workspace.text_documents.values()}
        self.texts = {path: document.source for path, document in documents.items()}
        self.versions = {path: document.version for path, document in documents.items()}
        self._uris = {path: document.uri for path, document in documents.items()}

    def path(self, uri: str) -> Path:
        """A document that was never saved counts as in the workspace's folder, so it can `use` files."""
        return real_path(to_fs_path(uri) or self._folder / quote(uri, safe=""))

    def uri(self, path: str | Path) -> str:
        """An open document keeps the editor's own spelling."""
        path = real_path(path)
        return self._uris.get(path) or path.as_uri()

    def files(self) -> SpecFiles:
        return SpecFiles(self.texts)

    def positions(self, path: str | Path) -> PositionMap:
        text = self.texts.get(real_path(path))
        if text is None:
            try:
                text = read_text(path, max_bytes=MAX_SPEC_BYTES)
            except InputError:  # It was removed just now.
                text = ""
        return PositionMap(text, self._codec)
