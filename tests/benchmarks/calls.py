"""The CPU that a model call costs, start-up included.

The model agent plays bundled episodes, which is what a user runs. The other clients all hold the same
conversations with no environment: each turn adds 600 characters and gets 300 back, and each request holds
the whole conversation.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from .bench import CONNECTIONS, WORK_FOLDER, Bench, Figures
from .mock import REPLY_CHARACTERS, words

INSPECT_VERSION = "0.3.298"

_CLIENTS = Path(__file__).with_name("clients")
_MESSAGE_CHARACTERS = 600


def model_agent(bench: Bench, explore=("adaexplore:test",), serve=("retail_l2",)) -> Figures:
    for name, source, options in (("explore", explore, ()), ("serve", serve, ("--method", "rag"))):
        bench.driftlab("compile", *source, "-o", name)
        cost = bench.driftlab("run", name, "--model", bench.profile(), "--log", f"{name}.db", *options)
        yield f"CPU a call, the model agent on {name}, ms", cost.cpu_ms_a_call
        yield f"Log a call, the model agent on {name}, kB", _size(bench, f"{name}.db") / cost.calls / 1000


def plugin(bench: Bench, conversations=CONNECTIONS, turns=40) -> Figures:
    _write_conversations(bench, conversations, turns)
    bench.driftlab("compile", _CLIENTS / "talk.drift", "--episodes", conversations, "-o", "talk")
    run = ("run", "talk", "--model", bench.profile(), "--agent")
    cost = bench.driftlab(*run, _CLIENTS / "talker.py:Talker", "--log", "plugin.db")
    yield "CPU a call, a plug-in that only talks, ms", cost.cpu_ms_a_call
    text = cost.calls * (_MESSAGE_CHARACTERS + REPLY_CHARACTERS)
    yield "Its log, in times the distinct text", _size(bench, "plugin.db") / text
    cost = bench.driftlab(*run, _CLIENTS / "bare.py:ThroughEndpoint", "--log", "endpoint.db")
    yield "CPU a call, the bare client with the recording endpoint, ms", cost.cpu_ms_a_call


def bare_client(bench: Bench, conversations=CONNECTIONS, turns=40) -> Figures:
    _write_conversations(bench, conversations, turns)
    cost = bench.measure(sys.executable, _CLIENTS / "bare.py", bench.url)
    yield "CPU a call, the bare client, ms", cost.cpu_ms_a_call


def inspect_ai(bench: Bench, conversations=CONNECTIONS, turns=40) -> Figures:
    _write_conversations(bench, conversations, turns)
    shutil.copy(_CLIENTS / "inspect_task.py", bench.folder)  # Inspect takes no absolute path.
    options = ("--model", "openai-api/mock/mock", "--display", "none", "--max-connections", CONNECTIONS)
    cost = bench.measure(_installed_inspect(), "eval", "inspect_task.py", *options)
    assert cost.calls >= conversations * turns, "Inspect left calls out, though it ended with 0."
    yield f"CPU a call, Inspect AI {INSPECT_VERSION}, ms", cost.cpu_ms_a_call


def _installed_inspect() -> Path:
    venv = WORK_FOLDER / f"inspect-{INSPECT_VERSION}"
    if not (venv / "installed").exists():
        subprocess.check_call([sys.executable, "-m", "venv", "--clear", venv])
        packages = (f"inspect-ai=={INSPECT_VERSION}", "openai")
        subprocess.check_call([venv / "bin/pip", "install", "--quiet", *packages], stdout=sys.stderr)
        (venv / "installed").touch()
    return venv / "bin/inspect"


def _write_conversations(bench: Bench, count: int, turns: int) -> None:
    """Each client reads the user's messages from this file."""
    lines = [[words(f"{each}/{turn}", _MESSAGE_CHARACTERS) for turn in range(turns)] for each in range(count)]
    (bench.folder / "conversations.json").write_text(json.dumps(lines), encoding="utf-8")


def _size(bench: Bench, log: str) -> int:
    return (bench.folder / log).stat().st_size
