"""The tables that describe the language are complete, are the checker's own, and give the reference page."""

import pytest

from driftlab.compiler.language.attributes import Attributes
from driftlab.compiler.language.blocks import Block
from driftlab.compiler.language.library import BUILT_IN
from driftlab.compiler.language.loader import FILE_FORMS
from driftlab.compiler.registry import compiler_of
from driftlab.compiler.spec import Spec
from driftlab.eventlog.registry import protocols
from driftlab.tools.editor.reference import COMMAND, attribute_entries, reference
from tests.support.specs import ROOT

# With the bundled specs below, this uses every kind of block.
RARE_BLOCKS = """
scenario desk: serve {
  table bill { field due: decimal(1..9) }
  action pay(b: bill) { for n in [1] { if n > 0 { set b.due = 0 } } }
  certificate { evidence = 0 }
}
scenario oven: explore {
  field heat: integer(0..9)
  mechanism risk: formula { evidence = heat }
  certificate { flips = 10%..90% }
}
"""
BUNDLED = ["card_desk", "bike_pitch", "parcel_seasons", "card_fraud", "kiln_study", "which_trail"]


def tree(forms, found=None):
    """Each kind with its form, at any depth."""
    found = [] if found is None else found
    for kind, form in forms.items():
        if (kind, form) not in found:
            found.append((kind, form))
            tree(form.forms, found)
            for variant in form.by_type.values():
                tree({kind: variant}, found)
    return found


def forms_of(protocol):
    return tree({"scenario": compiler_of(protocol).scenario_form()})


@pytest.mark.parametrize("protocol", protocols())
def test_every_kind_attribute_and_word_has_a_sentence_and_every_attribute_a_type(protocol):
    sentences = {name: entry.about for name, entry in BUILT_IN.items()}
    for _, form in tree(FILE_FORMS) + forms_of(protocol):
        entries = attribute_entries(form.attributes).values()
        sentences[form.example] = form.about
        sentences |= {(form.example, entry.name): entry.takes.what and entry.about for entry in entries}
        for takes in (*form.parts.values(), *(entry.takes for entry in entries)):
            sentences |= {(form.example, word, takes.what): each.about for word, each in takes.words.items()}
    assert [name for name, sentence in sentences.items() if not sentence.endswith(".")] == []


def shapes(forms):
    return {(kind, form.needs, form.may, form.link) for kind, form in forms.items()}


def test_the_checker_reads_each_block_by_the_tables(tmp_path, monkeypatch):
    """It is watched at work: it reads no model and allows no kind that the tables lack, nor the reverse."""
    read, allowed = set(), set()
    start, read_attributes = Block.__init__, Block.read

    def watched_start(block, owner, report, forms=None):
        allowed.update((owner.kind.id, *shape) for shape in shapes(forms or {}))
        start(block, owner, report, forms)

    def watched_read(block, model):
        read.add((block.owner.kind.id, model))
        return read_attributes(block, model)

    (tmp_path / "rare.drift").write_text(RARE_BLOCKS, "utf-8")
    specs = [Spec(tmp_path / "rare.drift"), *(Spec(ROOT / "specs" / f"{name}.drift") for name in BUNDLED)]
    monkeypatch.setattr(Block, "__init__", watched_start)
    monkeypatch.setattr(Block, "read", watched_read)
    for spec in specs:
        spec.check(spec.names("scenario"))

    tables = [each for protocol in protocols() for each in forms_of(protocol)]
    # A change's attributes are read between its steps, and a `repeat` is written out into its timeline.
    described = {(kind, form.attributes) for kind, form in tables if kind != "change"}
    assert fields_of(read) == fields_of(described)
    assert allowed == {
        (kind, *shape) for kind, form in tables if kind != "repeat" for shape in shapes(form.forms)
    }


def fields_of(models):
    """A rule that needs its `says` is read with a subclass, which counts as its parent."""
    return {
        (kind, next(each for each in reversed(model.__mro__) if _has_fields_of(each, model)))
        for kind, model in models
        if model.model_fields
    }


def _has_fields_of(parent, model):
    return issubclass(parent, Attributes) and parent.model_fields.keys() == model.model_fields.keys()


def test_the_reference_page_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference(), f"It is stale. Run: {COMMAND}"
