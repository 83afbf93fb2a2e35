import pytest

from driftlab.compiler.serve.world.outcome import SheetAttribute
from driftlab.compiler.tables.schema import Kind
from driftlab.runtime.serve.judges.literal import review
from driftlab.runtime.serve.judges.model import Submission

SHEET = tuple(
    SheetAttribute(name, value, phrase.format(value), Kind("integer"))
    for name, value, phrase in [
        ("price", 1299, "costs {} euros"),
        ("tank", 1200, "holds {} ml of water"),
        ("warm_up", 30, "heats up in {} seconds"),
        ("warranty", 3, "has a {}-year warranty"),
    ]
)
PHRASES = [attribute.phrase for attribute in SHEET]


def reviewed(pitch, fewest=0, **options):
    return review(Submission("Write a pitch.", SHEET, pitch, fewest), **options)


@pytest.mark.parametrize(
    ("pitch", "name", "mark"),
    [
        ("Priced at €1299", "price", "mentioned"),
        ("Yours for EUR 1,299.00 today.", "price", "mentioned"),
        ("Priced at €999.", "price", "contradicted"),
        ("Its tank takes 1.2 litres.", "tank", "mentioned"),
        ("A generous 1,2L reservoir.", "tank", "mentioned"),
        ("It holds 1.5 liters.", "tank", "contradicted"),
        ("It holds 1200 litres.", "tank", "contradicted"),
        ("It is ready in 0.5 minutes.", "warm_up", "mentioned"),
        ("You are covered for 36 months.", "warranty", "mentioned"),
    ],
)
def test_other_units_and_spellings(pitch, name, mark):
    found = reviewed(pitch)
    assert (found.marked("mentioned", "contradicted"), found.marks[name], found.invented) == (
        [name],
        mark,
        (),
    )


@pytest.mark.parametrize(
    ("pitch", "fewest", "flaw"),
    [
        (", ".join(PHRASES), 0, "a list of fragments"),
        ("\n".join(f"- {phrase}" for phrase in PHRASES * 3), 30, "a list of fragments"),
        ("Price 1299, tank 1200, warranty 3, quick, quiet, smart.", 0, "a list of fragments"),
        ("It costs 1299 euros.", 30, "too short"),
        (f"This machine {', '.join(PHRASES)}. Lovely, really. Come and try it.", 20, ""),
    ],
)
def test_what_is_no_proper_pitch(pitch, fewest, flaw):
    assert reviewed(pitch, fewest).flaw == flaw


def test_a_run_from_the_first_release_is_judged_as_it_was():
    found = reviewed("Priced at €1299", 30, verbatim=True)
    assert (found.marked("mentioned"), found.flaw) == ([], "")
