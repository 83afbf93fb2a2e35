"""Writing specs in tests, and reading what the compiler makes of them."""

import json
import textwrap
from pathlib import Path

import pytest

from driftlab import compiler
from driftlab.compiler.encoding import decode_episode, encode_episode

ROOT = Path(__file__).parents[2]


def write_spec(folder, text, name="spec.drift"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def episodes_of(source, **options):
    return list(compiler.compile(source, **options).only_split())


def from_format_1(episode):
    """An explore episode, read from the line without edits that release 1.0 would have stored."""
    old = json.loads(encode_episode(episode))
    del old["episode_format"]
    for window in old["hidden"]["windows"]:
        del window["edits"]
    return decode_episode("explore", json.dumps(old).encode())


def diagnostics_of(folder, text):
    with pytest.raises(compiler.SpecError) as caught:
        compiler.check(write_spec(folder, text))
    return caught.value.diagnostics


def marked_diagnostic(folder, text):
    """The one diagnostic of a spec, which must point just after the `‸` in its text."""
    before, _, after = textwrap.dedent(text).partition("‸")
    (found,) = diagnostics_of(folder, before + after)
    assert (found.line, found.column) == (before.count("\n") + 1, len(before) - before.rfind("\n"))
    return found


def outside_data(name):
    """A data file that is not ours to commit. The test is skipped where it is missing."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the checkout")
    return path
