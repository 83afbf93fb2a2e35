"""The least that an editor does: it starts `driftlab lsp` and exchanges messages with it over stdio."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

_OWN_DRIFTLAB = (sys.executable, "-m", "driftlab.tools")


class EditorClient:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.process, self._input, self._output = process, process.stdin, process.stdout
        self._ids = count(1)
        self._versions: dict[str, int] = {}
        self.published: dict[str, dict[str, Any]] = {}
        """The last diagnostics that came for each URI, with their version."""

    def show(self, uri: str, text: str) -> list[Any]:
        """Open a document or replace its text, and wait for its diagnostics."""
        is_open, version = uri in self._versions, next(self._ids)
        self._versions[uri] = version
        document = {"uri": uri, "version": version}
        if is_open:
            self.notify(
                "textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]}
            )
        else:
            self.notify(
                "textDocument/didOpen", {"textDocument": document | {"languageId": "drift", "text": text}}
            )
        while self.published.get(uri, {}).get("version") != version:
            self.receive()
        return self.published[uri]["diagnostics"]

    def close(self, uri: str) -> None:
        del self._versions[uri]
        self.notify("textDocument/didClose", {"textDocument": {"uri": uri}})

    def request(self, method: str, params: object = None) -> Any:
        """The result. Raises `RuntimeError` if the server answers with an error."""
        id = next(self._ids)
        self._send({"id": id, "method": method, "params": params})
        while (message := self.receive()).get("id") != id:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def notify(self, method: str, params: object = None) -> None:
        self._send({"method": method, "params": params})

    def receive(self) -> dict[str, Any]:
        headers = {}
        while line := self._output.readline().strip():
            name, _, value = line.partition(b":")
            headers[name] = value
        if not headers:
            raise EOFError("the language server has ended")
        message = json.loads(self._output.read(int(headers[b"Content-Length"])))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.published[message["params"]["uri"]] = message["params"]
        return message

    def _send(self, message: dict[str, object]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._input.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._input.flush()


@contextmanager
def editing(folder: Path, environment=None, program=_OWN_DRIFTLAB) -> Iterator[EditorClient]:
    """A server for a workspace folder, which is shut down in good order at the end."""
    command = [*program, "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        client = EditorClient(process)
        client.request("initialize", {"processId": None, "rootUri": folder.as_uri(), "capabilities": {}})
        client.notify("initialized", {})
        yield client
        client.request("shutdown")
        client.notify("exit")
