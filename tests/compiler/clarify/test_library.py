"""Which texts count as the same, in answers, asks and quoted searches."""

import pytest

from driftlab.compiler.clarify.library import words


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Abbot’s  Gift.", "abbots gift", True),
        ("dark_red", "Dark-Red", True),
        ("1,200", "１２００", True),
        ("青石塔。", "青石 塔", True),
        ("C++", "C", False),
        ("C#", "C", False),
        ("-5", "5", False),
        ("1.5", "15", False),
        ("कि", "की", False),
    ],
)
def test_only_harmless_differences_are_ignored(one, other, same):
    assert (words(one) == words(other)) == same
