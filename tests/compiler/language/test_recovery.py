"""The parser's guesses at a spec that is half typed."""

import random

import pytest

from driftlab.compiler.language.diagnostics import SourceFile
from driftlab.compiler.language.parser import parse
from driftlab.compiler.language.recovery import parse_unfinished
from driftlab.compiler.language.syntax import Declaration
from driftlab.specs import FOLDER


def named(statements, around=()):
    """Each named declaration, with those around it."""
    for each in statements or ():
        if isinstance(each, Declaration):
            yield from [(*around, each.title)] if each.name else ()
            yield from named(each.body, (*around, each.title))


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.drift")), ids=lambda path: path.stem)
def test_a_whole_spec_is_read_as_the_parser_does_and_its_start_keeps_that_shape(path):
    file = SourceFile("spec", path.read_text("utf-8"))
    assert parse_unfinished(file) == parse(file)
    shape = list(named(parse(file)))
    start = file.text[: file.text.rindex("}")]
    assert list(named(parse_unfinished(SourceFile("spec", start)))) == shape
    start = start[: random.Random(0).choice([at for at, each in enumerate(start) if each == "}"])]
    found = list(named(parse_unfinished(SourceFile("spec", start))))
    assert found == shape[: len(found)]


@pytest.mark.parametrize(
    "line",
    [
        "rule a: x {\n    when = (1 +",
        'rule a: x { says = "Hi {o',
        "rule a: x { when = o. }",
        "rule a: x { when = if f(1]) $ 2 }",
        "rule a(o:",
        "rule a with",
    ],
)
def test_an_unfinished_statement_leaves_its_neighbours_as_they_are(line):
    body = f"  param first = 1\n  {line}\n  active = true\n  param last = 2\n"
    text = f"scenario s: serve {{\n{body}}}\nscenario t: s"
    assert list(named(parse_unfinished(SourceFile("spec", text)))) == [
        ("scenario s",),
        *(("scenario s", title) for title in ("param first", "rule a", "param last")),
        ("scenario t",),
    ]
