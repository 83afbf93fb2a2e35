"""The manual's examples run as written, page by page and in order, and print what the page shows.

Each page starts in an empty folder that holds only `model.yaml`, the profile of a scripted model whose
context overflows after one reply. What a fenced block does depends on its language:

- `console`: each line that starts with `$ driftlab` is run. The lines under it must match what a terminal
  would show, which is stdout and stderr together. A command that should fail ends in `# exits with 2`.
- `python`: the code is run. An `output` block that comes next must match what it prints.
- `drift`: the spec must pass `check`. Write a spec with a deliberate mistake as "```text wrong.drift".
- Any block that names a file, as in "```python agent.py", is saved under that name.
- Other blocks are not run. Use `sh` and `py` for examples that need a real model or an outside file.

In shown output, `...` stands for any text, also for several lines, and neither the amount of white space
nor the length of a table's rule counts. An example that shows no output is only run. That is the exception:
at least four commands in five must show some.
"""

import doctest
import io
import os
import re
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from driftlab import compiler
from tests.support.cli import driftlab
from tests.support.programs import SANDBOX
from tests.support.server import ModelServer, Raw
from tests.support.specs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    source: str
    shown: str
    printed: str

    def matches(self):
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        shown, printed = (re.sub("─+", "─", text) for text in (self.shown, self.printed))
        return doctest.OutputChecker().check_output(shown, printed, flags)

    def __str__(self):
        return f"{self.source}\n--- the page shows:\n{self.shown}--- but it prints:\n{self.printed}"


def page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def runnable(page):
    blocks = FENCE.findall(page.read_text("utf-8"))
    return [block for block in blocks if block[0] in ("drift", "python", "console", "output") or block[1]]


def commands(block):
    """Each command of a `console` block, with the output that is shown under it."""
    before, *parts = COMMAND.split(block.replace("\\\n", ""))
    assert parts and not before, "a console block starts with a command"
    return zip(parts[::2], parts[1::2], strict=True)


def run_command(command):
    program, *arguments = shlex.split(command, comments=True)
    assert program == "driftlab"
    arguments += ["--sandbox", SANDBOX] if "--agent-command" in arguments else []
    failure = re.search(r"# exits with (\d+)$", command)
    return driftlab(*arguments, status=int(failure[1]) if failure else 0).output


def run_python(code):
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, "example.py", "exec"), {"__name__": "example"})
    return printed.getvalue()


def run_blocks(blocks):
    """Run a page's blocks in the current folder, and yield the examples that print."""
    last_python = None
    for kind, name, text in blocks:
        path = Path(name or f"example.{kind}")
        path.write_text(text, "utf-8")
        if kind == "drift":
            assert compiler.check(path.resolve())
        elif kind == "python":
            last_python = (text, run_python(text))
        elif kind == "output":
            assert last_python, "an output block follows a python block"
            code, printed = last_python
            yield Example(code, text, printed)
        elif kind == "console":
            for command, shown in commands(text):
                yield Example(f"$ {command}", shown, run_command(command))


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=page_id)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for `python agent.py`
    overflowing = Raw(400, {"error": {"code": "context_length_exceeded"}})  # ends any task in few turns
    with ModelServer(lambda seen: overflowing if "assistant" in str(seen.body) else "Hm.") as server:
        server.profile(tmp_path, "model")
        examples = list(run_blocks(runnable(page)))
    wrong = [str(example) for example in examples if example.shown and not example.matches()]
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)


def test_most_commands_show_their_output():
    blocks = [text for page in PAGES for kind, _, text in runnable(page) if kind == "console"]
    examples = [example for block in blocks for example in commands(block)]
    unchecked = [command for command, shown in examples if shown.strip() in ("", "...")]
    assert len(unchecked) <= len(examples) / 5, unchecked


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text("utf-8"))
    ):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
