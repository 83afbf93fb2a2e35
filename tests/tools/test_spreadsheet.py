"""CSV for spreadsheets."""

import pytest

from driftlab.tools.export.formats import write_csv


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        (-1.5, "-1.5"),
        (None, '""'),
        ("塔", '"塔"'),
        ("-1.5", '"\'-1.5"'),
        (" =1+1", '"\' =1+1"'),
        ("@sum", '"\'@sum"'),
        ("\tx", '"\'\tx"'),
        ('a;=1\n"b"', '"a;=1\n""b"""'),
        ("\ud800", '"?"'),
    ],
)
def test_text_stays_text_and_numbers_stay_numbers(tmp_path, cell, written):
    write_csv(tmp_path / "a.csv", ["n", "=x"], [[1, cell]])
    assert (tmp_path / "a.csv").read_bytes().decode() == f'\ufeff"n","\'=x"\r\n1,{written}\r\n'
