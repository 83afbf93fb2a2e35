"""Questions, a scripted search service and scripted players for the tests of clarify."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from urllib.parse import parse_qsl, urlsplit

from driftlab import runtime
from driftlab.compiler.datasets.dataset import imported
from driftlab.compiler.importers.interactcomp import read_interactcomp
from driftlab.eventlog import Log, events
from driftlab.runtime import Action, Agent
from tests.support.server import Call

SPEC = """
scenario sheds: clarify {
  rounds = 8
  table shed {
    rows = 24
    field name: words(["Shed"], 100..999) { unique = true }
    field paint: choice(red, dark_red, green) { says = "is painted {paint}" }
    field width: integer(2..60) { says = "is {width} m wide" }
    field damp: flag { says = if damp then "is damp" else "is dry" }
    field owner: words(["Ann Lee", "Bo Lee", "Cy Ito"]) { says = "belongs to {owner}" }
    field rent: integer(10..90)
  }
  task find(s: shed) {
    reveal = [paint]
    lookalikes = 3..12
    answer = s.name
    says = "Which shed? It {clues}."
  }
  timeline { window all { test = 6 } }
}
"""

QUESTIONS = [
    {
        "id": 7,
        "question": "Which bridge?",
        "answer": "Quill Bridge",
        "context": "Has nine arches.",
        "domain": "Travel",
    },
    {"id": "b", "question": "哪一座塔？", "answer": "青石塔", "context": "塔高七层。", "domain": "History"},
]


def write_lines(path, entries):
    path.write_text("".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries), "utf-8")
    return path


def encrypted(entry, canary="keep out"):
    key = hashlib.sha256(canary.encode()).digest()

    def hidden(text):
        return base64.b64encode(bytes(a ^ b for a, b in zip(text.encode(), cycle(key)))).decode()

    return {name: value if name == "id" else hidden(value) for name, value in entry.items()} | {
        "canary": canary
    }


def questions(folder, entries=QUESTIONS):
    """Some imported questions, as a dataset."""
    return imported("questions", read_interactcomp(write_lines(folder / "questions.jsonl", entries)))


def answer(text, confidence=50):
    return Action("answer", {"answer": text, "confidence": confidence})


def play(source, folder, *actions, **options):
    """The first question, played with these actions and then the last again: its scores and observations."""

    class Scripted(Agent):
        def act(self, turn):
            return actions[min(len(turn.history), len(actions) - 1)]

    (result,) = runtime.run(source, folder / "runs.db", agent=Scripted, limit=1, **options)
    with Log(folder / "runs.db") as log:
        return result, [event.data.observation for event in log.events(result.name, events.Observed)]


def diligent(seen):
    """A model that searches once, asks once or as often as it must, and answers. Others always say yes."""
    if not seen.tools:
        return "yes"
    allowed = seen.last.text.rpartition("Call ")[2]
    done = [call.name for message in seen.messages for call in message.calls]
    if "search" in allowed and "search" not in done:
        return Call("search", {"query": "bridge 塔"})
    if "ask" in allowed and ("ask" not in done or "answer" not in allowed):
        return Call("ask", {"question": "Is it old?"})
    return Call("answer", {"answer": "A guess", "confidence": 70})


class SearchServer(ThreadingHTTPServer):
    """Replies with its present `status` and `body`. `seen` holds (path, arguments, headers)."""

    request_queue_size = 64

    def __init__(self, body, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.body, self.status, self.seen = body, status, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *raised):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(dict(parse_qsl(urlsplit(self.path).query)))

    def do_POST(self):
        self._reply(json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def _reply(self, arguments):
        server = self.server
        server.seen.append((urlsplit(self.path).path, arguments, self.headers))
        body = (server.body if isinstance(server.body, str) else json.dumps(server.body)).encode()
        self.send_response(server.status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
