"""Small programs that play over MCP, and whether this machine can seal them in."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support.specs import write_spec

_TRIAL = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
HAS_SANDBOX = (
    bool(shutil.which("bwrap")) and subprocess.run(_TRIAL, capture_output=True, check=False).returncode == 0
)
SANDBOX = "bubblewrap" if HAS_SANDBOX else "none"

needs_sandbox = pytest.mark.skipif(
    not (HAS_SANDBOX or os.environ.get("CI")), reason="bubblewrap does not run here"
)

_PRELUDE = """
import json, os, re, sys, time, urllib.request

def post(url, body, timeout=60):
    headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request, timeout=timeout))

def mcp(method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return post(os.environ["DRIFTLAB_MCP_URL"], message)["result"]

def tool(name, **arguments):
    return mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"]

def chat(text, timeout=60):
    body = {"messages": [{"role": "user", "content": text}]}
    reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, timeout)
    return reply["choices"][0]["message"]["content"]

def answer(text="Wren Creek Loop"):
    tool("answer", answer=text, confidence=50)

prompt = sys.stdin.read()
"""


def program(folder, body, **options):
    """The options of a run that this program plays. It can use `prompt`, `tool`, `answer` and `chat`."""
    (folder / "agent.py").write_text(_PRELUDE + textwrap.dedent(body))
    return {"agent_command": [sys.executable, "-S", folder / "agent.py"], "sandbox": SANDBOX, **options}


def sevens(folder, serve=2, test=2):
    """A stream of `Task0`, `Task1` and so on, whose answer is always 7."""
    lines = (f'{{"text": "Task{number}: say the number.", "answer": 7}}\n' for number in range(serve + test))
    (folder / "tasks.jsonl").write_text("".join(lines))
    spec = f"""scenario sevens: serve {{
      role = "You answer."; verdicts = [refuse]; tasks = file("tasks.jsonl")
      table invoice {{ key = no; field no: text; field paid: flag = false }}
      action pay(i: invoice) {{ set i.paid = true }}
      timeline {{ window only {{ serve = {serve}; test = {test} }} }}
    }}"""
    return write_spec(folder, spec, "sevens.drift")
