"""Declaring tables, and drawing their rows."""

import re
from collections import Counter
from decimal import Decimal
from random import Random

import pytest

from driftlab.compiler import SpecError
from driftlab.compiler.language.diagnostics import Report, SourceFile
from driftlab.compiler.language.parser import parse
from driftlab.compiler.tables.check import check_tables
from driftlab.compiler.tables.sample import RowSampler


def drawer(text):
    report = Report()
    catalog = check_tables(parse(SourceFile("tables.drift", text)), report)
    report.raise_if_any()
    return RowSampler(catalog.plans, Random(0))


def column(declaration, rows=300):
    return [
        row["x"] for row in drawer(f"table t {{ rows = {rows}; field x: {declaration} }}").shared.all("t")
    ]


@pytest.mark.parametrize(
    ("declaration", "values"),
    [
        ("integer(-1..2)", {-1, 0, 1, 2}),
        ("integer(100..320) { step = 100 }", {100, 200, 300}),
        ("integer(100..320, step = 100)", {100, 200, 300}),
        ("decimal(0.09..0.11)", {Decimal("0.09"), Decimal("0.10"), Decimal("0.11")}),
        ("flag", {True, False}),
        ("flag(0%)", {False}),
        ("choice(a, b, never = 0%)", {"a", "b"}),
        ('words(1..2, ["Oak", "Elm"], "Way")', {"1 Oak Way", "2 Oak Way", "1 Elm Way", "2 Elm Way"}),
        ("digits(1)", set("0123456789")),
        ("one_of([5, 50])", {5, 50}),
        ("decimal = 10 / 3", {Decimal("3.33")}),
    ],
)
def test_a_field_takes_all_of_its_values_and_no_other(declaration, values):
    assert set(column(declaration)) == values


def test_words_without_a_share_divide_the_rest():
    counts = Counter(column("choice(a = 80%, b, c)", rows=2000))
    assert [round(counts[word] / 200) for word in "abc"] == [8, 1, 1]


def test_a_unique_field_can_use_up_every_value():
    assert sorted(column("integer(1..300) { unique = true }")) == list(range(1, 301))


def test_a_fresh_row_comes_with_its_family_and_meets_its_requirements():
    tables = drawer("""
        table shop  { rows = 5; prefix = "S"; field price: decimal(1..9) { says = "costs {price}" } }
        table owner { field cards: many(card, 2..3); field bills: many(bill, 1..2) }
        table card  { field limit: integer(1..40) }
        table bill {
          field shops: list(shop, 2..3)
          field card:  one_of(owner.cards)
          field total: decimal = sum(s.price for s in shops)
          require total < card.limit
        }
    """)
    for _ in range(30):
        rows = tables.shared.over()
        bill = tables.fresh(rows, "bill")
        tables.satisfy(rows, rows.own)
        assert bill in bill["owner"]["bills"]
        assert bill["card"] in bill["owner"]["cards"]
        assert bill["total"] == sum(shop["price"] for shop in set(bill["shops"])) < bill["card"]["limit"]
    shop = bill["shops"][0]
    assert shop.phrases() == {"price": f"costs {shop['price']}"}
    assert re.fullmatch(r"BIL-\d{7} S\d{7}", f"{bill} {shop}")
    assert len(tables.shared.own) == 5


BAD = [
    ("table t { field x: ‸intger(1..2) }", "unknown-name", "not a type", "`integer`"),
    ("table t { field x: ‸decimal }", "missing", "nothing to be sampled from", "decimal(5..1500)"),
    ("table t { field x: decimal(‸0.001..1) }", "out-of-range", "two decimal places", "cent"),
    ("table t { field x: ‸choice(a = 70%, b = 70%) }", "out-of-range", "140%", "100%"),
    ("table t { field x: choice(a, ‸a) }", "duplicate", "already has a meaning", "Remove"),
    ("table t { field x: ‸digits(1, 2) }", "bad-arguments", "cannot take", "digits(5)"),
    ("table t { field x: flag { step = ‸2 } }", "misplaced", "only sampled numbers", "Remove"),
    ("table t { field x: integer(0..9, step = 3) { step = ‸2 } }", "duplicate", "already has", "Keep one"),
    ("table t { field ‸id: digits(3) }", "reserved", "has an `id`", "Remove"),
    (
        "table t { rows = 11; field ‸x: digits(1) { unique = true } }",
        "unsatisfiable",
        "10 values",
        "fewer rows",
    ),
    ("table t { field ‸x: integer = y; field y: integer = x }", "cycle", "t.x -> t.y -> t.x", "Sample one"),
    ("table ‸a { field b: b }\ntable b { field a: a }", "cycle", "a -> b -> a", "`rows`"),
    ("table a { rows = 2; field ‸b: b }\ntable b { }", "wrong-type", "fresh for each task", "`rows`"),
    ("table a { field b: many(b, 1) }\ntable ‸b { rows = 2 }", "misplaced", "cannot have `rows`", "list(b"),
    (
        "table a { field b: many(b, 1); field ‸c: many(b, 1) }\ntable b { }",
        "duplicate",
        "belongs to",
        "list(b",
    ),
    ("table ‸a { rows = 900; field b: many(b, 50) }\ntable b { }", "too-many", "45,900", "fewer"),
    (
        "table t { rows = 1; field x: integer(1..5); require ‸x > 5 }",
        "unsatisfiable",
        "`x > 5` did not hold after 950",
        "Loosen",
    ),
    ("table t { rows = 1; field n: integer = 0; field ‸x: decimal = 1 / n }", "unsatisfiable", "by zero", ""),
]


@pytest.mark.parametrize(("text", "code", "message", "hint"), BAD, ids=[bad[2] for bad in BAD])
def test_a_mistake_is_named_at_its_place(text, code, message, hint):
    before, _, after = text.partition("‸")
    with pytest.raises(SpecError) as caught:
        drawer(before + after)
    (found,) = caught.value.diagnostics
    assert (found.line, found.column) == (before.count("\n") + 1, len(before) - before.rfind("\n"))
    assert found.code == code
    assert message in found.message
    assert hint in found.hint
