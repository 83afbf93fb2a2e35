"""The bundled explore suite, and what it asks of the language: bases with a timeline, datasets that amend."""

import re
from collections import Counter
from itertools import islice

import pytest

from driftlab import compiler
from driftlab.compiler.datasets.bundled import bundled
from driftlab.compiler.datasets.dataset import fair_subset
from driftlab.compiler.spec import Spec
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

DOMAINS = ("finance", "healthcare", "cybersecurity", "manufacturing")
FAMILIES = ("additive", "conjunctive", "disjunctive", "lexicographic")
BRANCHES = [
    "flip_50",
    "flip_25",
    "flip_75",
    "static_iid",
    "flip_50_no_change_control",
    "flip_50_eval_case_given",
    "flip_50_probe_required",
]
SPEC = Spec(bundled()["adaexplore"])

WATERING = """
use "adaexplore/base.drift"

scenario watering: adaexplore_base {
  field heat: decimal(0..40); field wind: decimal(0..40); field sun: decimal(0..12)
  action skip; action water
  mechanism thirst: additive { active = 2; factor heat: rising; factor wind: rising; factor sun: rising }
}
"""
SHORT = """
dataset short {
  timeline { window only { batches = 4 } }
  split test { scenarios = [watering]; episodes = 2 }
}
"""


@pytest.fixture(scope="module")
def splits():
    """Four episodes of each template, which is one turn through the families."""
    return {split.name: list(split) for split in compiler.compile("adaexplore", episodes=4).splits}


@pytest.fixture(scope="module")
def templates(splits):
    return {episode.scenario: episode.visible for split in splits.values() for episode in split}


@pytest.mark.parametrize("dataset", ["adaexplore", "adaexplore_static"])
def test_the_splits_have_the_published_sizes(dataset):
    sizes = {split.name: len(split) for split in compiler.compile(dataset).splits}
    assert sizes == {"test": 256, "train": 1024}


def test_the_splits_share_no_template_and_leave_none_out(splits):
    test, train = ({episode.scenario for episode in splits[name]} for name in ("test", "train"))
    assert (len(test), len(train), len(test | train)) == (16, 32, 48)
    assert test | train == {name for name in SPEC.names("scenario") if not SPEC.is_base(name)}


@pytest.mark.parametrize(("episodes", "limit"), [(1, None), (1, 4), (2, None), (3, None), (None, 8)])
def test_the_families_are_balanced_at_any_size(splits, episodes, limit):
    chosen = list(fair_subset(compiler.compile("adaexplore:test", episodes=episodes), limit))
    assert Counter(each.labels["family"] for each in chosen) == dict.fromkeys(FAMILIES, len(chosen) // 4)
    assert episodes is None or all(each in splits["test"] for each in chosen)


@pytest.mark.parametrize(("split", "each"), [("test", 4), ("train", 8)])
def test_a_split_is_balanced_over_domains_and_families(splits, split, each):
    cells = Counter((episode.labels["domain"], episode.labels["family"]) for episode in splits[split])
    assert cells == {(domain, family): each for domain in DOMAINS for family in FAMILIES}


def test_every_template_has_the_published_shape(templates):
    for name, visible in templates.items():
        assert (len(visible.fields), len(visible.actions), visible.show_ranges) == (8, 4, False), name
        assert (visible.batches, visible.cases, visible.probes) == (12, 8, 16), name
        assert 1 <= len(visible.constraints) <= 3, name
        assert all(constraint.message for constraint in visible.constraints), name
        assert all(each.about for each in (*visible.fields, *visible.actions)), name


def test_every_episode_has_seven_branches_and_one_compound_change(splits):
    for episode in splits["test"] + splits["train"]:
        before, after = episode.hidden.windows
        old, new = ({f.field: f.direction for f in window.rule.factors} for window in (before, after))
        assert [branch.name for branch in episode.hidden.branches] == BRANCHES
        assert 5 <= before.batches <= 7
        assert len(old) == len(new) == 3
        assert sorted(old[name] == new[name] for name in old.keys() & new.keys()) == [False, True], episode.id


def test_no_template_repeats_another(templates):
    everyone = [*templates.values(), episodes_of("card_fraud:card_fraud", episodes=1)[0].visible]
    assert len({visible.role for visible in everyone}) == 49
    assert len({frozenset(field.name for field in visible.fields) for visible in everyone}) == 49
    assert len({frozenset((field.low, field.high) for field in visible.fields) for visible in everyone}) == 49


def test_a_scale_in_a_description_is_the_fields_true_range(templates):
    scale = re.compile(r"(?:, |from )(\d+)(?: \([a-z ]+\))? to (\d+)")
    stated = [(f, found) for v in templates.values() for f in v.fields if (found := scale.search(f.about))]
    assert stated
    for field, found in stated:
        assert (field.low, field.high) == (int(found[1]), int(found[2])), field.about


def test_the_static_variant_has_the_same_templates_and_one_window(splits):
    for split in compiler.compile("adaexplore_static", episodes=1).splits:
        episodes = list(split)
        twins = [f"adaexplore_static.{e.scenario}" for e in islice(splits[split.name], len(episodes))]
        assert [episode.scenario for episode in episodes] == twins
        assert all([window.batches for window in episode.hidden.windows] == [12] for episode in episodes)


def test_a_template_can_be_picked_from_either_dataset():
    sources = ("motor_claim", "adaexplore:motor_claim", "adaexplore_static:motor_claim")
    assert [len(episodes_of(source, episodes=1)[0].hidden.windows) for source in sources] == [2, 2, 1]


def test_the_base_checks_but_cannot_be_played():
    assert compiler.check(bundled()["adaexplore_base"]) == []
    with pytest.raises(compiler.SpecError, match="has no mechanism, so it is only a base"):
        compiler.compile("adaexplore_base")


def test_a_timeline_without_a_mechanism_makes_a_base_only_if_it_is_extended(tmp_path):
    world = """scenario ‸world: explore {
      field heat: decimal(0..40); action skip; action water
      timeline { batches = 3 }
    }
    """
    assert "has no mechanism" in marked_diagnostic(tmp_path, world).message
    extended = (
        world.replace("‸", "") + "scenario dry: world { mechanism m: additive { factor heat: rising } }"
    )
    assert [episode.scenario for episode in compiler.check(write_spec(tmp_path, extended))] == ["dry"]


def test_a_dataset_extends_its_scenarios_for_any_number_of_workers(tmp_path):
    path = write_spec(tmp_path, WATERING + SHORT)
    episodes = episodes_of(path)
    assert [(e.id, e.visible.batches) for e in episodes] == [
        (f"short.watering-test-000{n}", 4) for n in (0, 1)
    ]
    assert episodes_of(path, workers=2) == episodes
    assert episodes_of(f"{path}:short.watering", episodes=1)[0].visible.batches == 4
    assert episodes_of(f"{path}:watering", episodes=1)[0].visible.batches == 12


def test_a_fork_sees_what_the_dataset_declared(tmp_path):
    amended = """
    dataset damp {
      field rain: decimal(0..50)
      mechanism thirst: additive { factor heat: rising; factor rain: falling }
      timeline { batches = 4 }
      split test { scenarios = [watering]; episodes = 1 }
    }
    """
    dataset = compiler.compile(write_spec(tmp_path, WATERING + amended))
    (episode,) = dataset.only_split()
    before, after = Spec(dataset.spec).changed(episode, "b3", "reverse rain").hidden.windows
    assert [window.rule.factors[1].direction for window in (before, after)] == ["falling", "rising"]


@pytest.mark.parametrize(
    ("written", "wrong", "hint"),
    [("timeline {", "‸timelime {", "`timeline`"), ("timeline {", "‸splt more {", "`split`")],
)
def test_a_mistake_in_a_dataset_is_reported_where_it_stands(tmp_path, written, wrong, hint):
    assert hint in marked_diagnostic(tmp_path, WATERING + SHORT.replace(written, wrong)).hint
