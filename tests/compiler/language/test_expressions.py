"""What expressions mean, on single values and on columns."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.compiler import SpecError
from driftlab.compiler.language.diagnostics import Report, SourceFile
from driftlab.compiler.language.evaluate import EvaluationError, evaluator
from driftlab.compiler.language.parser import parse
from driftlab.compiler.language.typecheck import Scope
from driftlab.compiler.language.types import DECIMAL, INTEGER, Choice, ListOf, RowOf
from driftlab.compiler.language.vectorized import column_evaluator

COLOUR = Choice(("red", "green"))
TABLES = {"box": {"price": DECIMAL, "colour": COLOUR, "size": Choice(("big", "small"))}}
TYPES = {"n": INTEGER, "x": DECIMAL, "b": RowOf("box"), "boxes": ListOf(RowOf("box"))}
BOXES = [{"price": Decimal("0.10"), "colour": "red"}, {"price": Decimal("0.20"), "colour": "green"}]
VALUES = {"n": 7, "x": Decimal("2.50"), "b": BOXES[0], "boxes": BOXES}


def term(text):
    report = Report()
    (attribute,) = parse(SourceFile("test", f"it = {text}"))
    typed = Scope(report, TYPES, TABLES, [COLOUR, TABLES["box"]["size"]]).infer(attribute.value)
    report.raise_if_any()
    return typed.term


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3 - -4", 11),
        ("n / 2", Decimal("3.5")),
        ("12.5% * 1_000", 125),
        ("sum(c.price for c in boxes) == 0.3", True),
        ("round(2.675, 2)", Decimal("2.68")),
        ("round(x)", 3),
        ("count(c for c in boxes if c.colour != red)", 1),
        ("max(n, x) + min([3, 4]) + abs(-1)", 11),
        ("n in 1..7 and b.colour not in [green]", True),
        ("not n > 9 and\n  false or\n true", True),
        ("if n > 9 then 1 / 0\n else 2", 2),
        ("n == 0 and 1 / 0 > 1", False),
        ("all(c.price > 0 for c in boxes) and not any([])", True),
        ("boxes[-1].colour", "green"),
        (
            '"{n} box{if n > 1 then "es" else ""} at {x}: {[c.colour for c in boxes]}"',
            "7 boxes at 2.50: red, green",
        ),
        (r'"a \{b\} \"c\" # d\n"', 'a {b} "c" # d\n'),
        ('"""\n    one "1"\n      two\n    """', 'one "1"\n  two'),
    ],
)
def test_values(text, value):
    assert evaluator(term(text))(VALUES) == value


@pytest.mark.parametrize("text", ["1 / (n - 7)", "boxes[2]", "min(c.price for c in boxes if false)"])
def test_an_expression_may_have_no_value(text):
    with pytest.raises(EvaluationError):
        evaluator(term(text))(VALUES)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("b.prise", 3, "Did you mean `price`?"),
        ("price > 1", 1, "Did you mean `b.price`?"),
        ("b.colour == gren", 13, "Did you mean `green`?"),
        ("b.colour == big", 13, "`big` is not one of red, green"),
        ("b.colour == b.size", 13, "is one of big, small"),
        ('b.colour == "rde"', 13, "red"),
        ("b.colour in red", 13, "Put it in brackets"),
        ("boxes.price", 7, "[x.price for x in boxes]"),
        ("n and true", 1, "Compare it with something"),
        ("1 + (n > 2)", 6, "if n > 2 then 1 else 0"),
        ("count(c.price > 1 for c in boxes)", 7, "would count the false ones too"),
        ("summ([1])", 1, "Did you mean `sum`?"),
        ("max(c.price for c in boxes, 1)", 27, "its own brackets"),
        ("abs(1, 2)", 1, "`abs(number)`"),
        ("if true then 1 else red", 21, "where a whole number is needed"),
        ("[n for n in [1]]", 8, "already means something"),
        ("1 < n < 9", 7, "Comparisons do not chain"),
        ("n > 1 && n < 9", 7, "Write `and`"),
        ("if n > 1 then 2", 15, "all three parts"),
        ("1,5", 2, "decimal point"),
        ("0...5", 4, "two dots"),
        ("“text”", 1, "straight double quotes"),
        ('"text', 1, "never closed"),
        ('"a {n"', 4, "literal brace"),
        ('"{nn}"', 3, "Did you mean `n`?"),
        ("max(1, 2", 4, "this `(` is never closed"),
        ("(" * 41 + "1" + ")" * 41, 41, "nest more than 40 deep"),
        ("1" + " + 1" * 200, 1, "operations deep"),
        ("9" * 19, 1, "more than 18 digits"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes(text, column, words):
    with pytest.raises(SpecError) as caught:
        term(text)
    (found,) = caught.value.diagnostics
    assert found.column - len("it = ") == column
    assert words in f"{found.message} {found.hint}"


numbers = st.recursive(
    st.sampled_from(["n", "x", "2", "0.1"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max", "sum"]), inner, inner),
        st.builds(
            "(if {} {} {} then abs({}) else 1)".format,
            inner,
            st.sampled_from(["<", "<=", "==", ">"]),
            inner,
            inner,
        ),
        st.builds("count(v for v in [{}, {}] if v in 0..3)".format, inner, inner).filter(
            lambda t: t.count("v for") == 1
        ),
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None)
@given(numbers, st.lists(st.tuples(st.integers(-9, 9), st.decimals(-9, 9, places=1)), min_size=1, max_size=4))
def test_columns_agree_with_exact_arithmetic(text, rows):
    exact = [float(evaluator(term(text))({"n": n, "x": x})) for n, x in rows]
    columns = dict(zip("nx", np.array(rows, dtype=float).T, strict=True))
    assert list(column_evaluator(term(text))(columns, len(rows))) == pytest.approx(exact, abs=1e-6)
