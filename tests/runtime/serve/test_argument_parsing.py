from decimal import Decimal

import pytest

from driftlab.compiler.tables.schema import Kind, Table
from driftlab.runtime.serve.environment.cells import CellReader, InvalidArgument, check_bounds

READER = CellReader([Table("order", "ORD-", ()), Table("item", "ITE-", ())])
MONEY, WHOLE, ORDER = Kind("decimal"), Kind("integer"), Kind("row", table="order")
ORDERS = Kind("list", item=ORDER, bounds=(Decimal(1), Decimal(2)))
REFUND = Kind("choice", ("original", "store_credit"))


@pytest.mark.parametrize(
    "written",
    [
        *(1234.5, "1234.5", "$1,234.50", "1 234,50", "1\u202f234,50 €", "1.234,50", "1'234.50", "1234,5"),
        *("USD1234.50", "**1,234.50**", "1.2345e3", "１２３４.５", [1234.5], 1234.4999999999998),
        "You get $1,234.50 back for order ORD-1234567.",
    ],
)
def test_a_number_may_be_written_in_any_usual_way(written):
    assert READER.read(MONEY, written) == "1234.50"


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        *(("1,234", "1234.00"), ("1.234.567", "1234567.00"), ("1,23,456", "123456.00"), ("0,125", "0.13")),
        *(("-$5", "-5.00"), ("$-5", "-5.00"), ("−5", "-5.00"), ("Refund - $5", "5.00"), (".5", "0.50")),
        *((0, "0.00"), ("-0", "0.00"), ("a 5-day wait", "5.00")),
        *(
            ("minus 950", "-950.00"),
            ("Negative $5", "-5.00"),
            ("–40", "-40.00"),
            ("<total>5</total>", "5.00"),
        ),
    ],
)
def test_signs_and_separators(written, cell):
    assert READER.read(MONEY, written) == cell


@pytest.mark.parametrize(
    ("kind", "written", "message"),
    [
        (MONEY, "1.234", "could mean 1234, or a little over 1"),
        (MONEY, "12 or 13", "holds several numbers"),
        (MONEY, "twelve", "holds no number in digits"),
        (MONEY, True, "holds no number in digits"),
        (MONEY, "1,2,3", "groups its digits in no usual way"),
        (MONEY, "1.2k", "has `k` after its number"),
        (MONEY, "1e999", "is too large"),
        (MONEY, "9" * 5000, "is too large"),
        (MONEY, {"amount": 1}, "must be a single value"),
        *((MONEY, text, "denies a number") for text in ("not 950", "It isn't $950", "> 950", "over $950")),
        *((MONEY, text, "only bounds it") for text in ("950+", "at least 950", "less than 950")),
        *((MONEY, text, "may or may not be negative") for text in ("- 40", "($40.00)", "40-")),
        (ORDER, "not ORD-1234567", "takes just an id"),
        (WHOLE, 2.5, "must be a whole number, not 2.5"),
        (REFUND, "store credits", "Did you mean `store_credit`?"),
        (Kind("flag"), "maybe", "must be true or false"),
        (ORDER, "ORD-1234567 or ORD-7654321", "takes one id"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_in_doubt_gets_a_message(kind, written, message):
    with pytest.raises(InvalidArgument) as caught:
        READER.read(kind, written)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "written", ["ord-1234567", " #ORD-1234567.", "ORD_1234567", "order 1234567", 1234567]
)
def test_an_id_may_be_written_loosely(written):
    assert READER.read(ORDER, written) == "ORD-1234567"


def test_a_wrong_id_is_not_made_to_fit():
    assert READER.read(ORDER, "ORD-12345678") == "ORD-12345678"
    assert READER.read(ORDER, "ite 1234567") == "ITE-1234567"


@pytest.mark.parametrize(
    "written", [["ORD-1111111", 2222222], "ORD-1111111 and ord-2222222", '["ORD-1111111", "ORD-2222222"]']
)
def test_a_list_may_be_written_as_text(written):
    assert READER.read(ORDERS, written) == ("ORD-1111111", "ORD-2222222")


def test_words_flags_and_digits():
    assert READER.read(REFUND, "Store Credit") == "store_credit"
    assert READER.read(Kind("flag"), "No.") is False
    assert READER.read(Kind("text"), 90210) == "90210"
    assert READER.read(Kind("list", item=WHOLE), "1, 2 and 3") == (1, 2, 3)


def test_a_run_of_an_earlier_release_reads_as_it_did():
    former = CellReader([], literal=True)
    assert [former.read(MONEY, text) for text in ("minus 950", "not 950", "- 950")] == ["950.00"] * 3
    assert former.unmarked("**rejected**") == "**rejected**"


def test_a_declared_range_holds():
    with pytest.raises(InvalidArgument, match="must have 1 to 2 items, not 0"):
        check_bounds(ORDERS, READER.read(ORDERS, "none"))
