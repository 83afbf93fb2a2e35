"""The manual's specs, commands and code run as written, page by page and in order.

A fence that names a file, as in "```python agent.py", is saved under that name. `model.yaml` is always there.
"""

import re
import shlex
import sys

import pytest

from driftlab import compiler
from tests.support.cli import driftlab
from tests.support.server import ModelServer, Raw
from tests.support.specs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def runnable(page):
    blocks = FENCE.findall(page.read_text("utf-8"))
    return [block for block in blocks if block[0] in ("drift", "python", "console") or block[1]]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    overflowing = Raw(400, {"error": {"code": "context_length_exceeded"}})  # ends any task in few turns
    with ModelServer(lambda seen: overflowing) as server:
        server.profile(tmp_path, "model")
        for kind, name, text in runnable(page):
            path = tmp_path / (name or f"example.{kind}")
            path.write_text(text, "utf-8")
            if kind == "drift":
                assert compiler.check(path)
            elif kind == "python":
                exec(compile(text, str(page), "exec"), {"__name__": "example"})
            elif kind == "console":
                commands = re.findall(r"^\$ (.*)", text.replace("\\\n", ""), re.MULTILINE)
                assert commands
                for program, *arguments in (shlex.split(command, comments=True) for command in commands):
                    assert program == "driftlab"
                    driftlab(*arguments)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text("utf-8"))
    ):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
