"""The explore half of `frontier`, and what it asks of the language."""

from collections import Counter

import pytest

from driftlab import compiler, runtime
from driftlab.compiler.datasets.bundled import bundled
from driftlab.compiler.spec import Spec
from tests.support.serve import loans
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

WATERING = """
scenario watering: explore {
  field heat: decimal(0..40); field wind: decimal(0..40); field sun: decimal(0..12)
  action skip; action water
  mechanism thirst: additive { active = 2; factor heat: rising; factor wind: rising; factor sun: rising }
  timeline {
    batches = 12; cases = 1; probes = 0; changes = 0..2
    window first { batches = 2..12 }
    repeat { times = 2; change { reverse any }; window later { batches = 2..12 } }
  }
}
dataset plain { split test { scenarios = [watering] } }
dataset hard {
  set level = 2
  set mechanism.type = conjunctive
  split test { scenarios = [plain.test] }
}
"""


def test_each_level_has_the_templates_of_the_same_split_of_adaexplore():
    spec = Spec(bundled()["frontier"])
    splits = {recipe.split: recipe.scenarios for recipe in spec.recipes("frontier")}
    for name, original in zip(("explore", "explore_train"), spec.recipes("adaexplore"), strict=True):
        expected = [f"frontier_explore_{level}.{each}" for level in "123" for each in original.scenarios]
        assert list(splits[name]) == expected


def test_every_test_scenario_is_certified_at_its_level_and_no_rule_is_a_sum():
    episodes = episodes_of("frontier:explore", episodes=1)
    levels = Counter((each.labels["level"], each.visible.probes, each.feedback.noise) for each in episodes)
    assert levels == {("1", 4, 0.05): 16, ("2", 4, 0.15): 16, ("3", 3, 0.15): 16}
    assert {each.labels["family"] for each in episodes} == {"conjunctive", "disjunctive"}
    assert {len(each.hidden.windows) for each in episodes} == {1, 2, 3, 4}
    assert {each.hidden.branches[0].name for each in episodes} == {"flip_75"}


def test_changes_come_in_any_number_and_as_often_early_as_late(tmp_path):
    episodes = episodes_of(f"{write_spec(tmp_path, WATERING)}:watering", episodes=150)
    lengths = [[window.batches for window in episode.hidden.windows] for episode in episodes]
    assert all(sum(each) == 12 and min(each) >= 2 for each in lengths)
    assert all(35 < count < 65 for count in Counter(map(len, lengths)).values())
    first, _, last = map(sum, zip(*(each for each in lengths if len(each) == 3), strict=True))
    assert first == pytest.approx(last, rel=0.25)


def test_a_split_plays_another_datasets_scenarios_as_that_one_extends_them(tmp_path):
    loans_file = loans(tmp_path)
    (desk,) = Spec(loans_file).names("scenario")
    suite = f"""
    use "{loans_file.name}"
    dataset suite {{
      feedback {{ noise = 10% }}
      split explore {{ scenarios = [plain.test, hard.test]; episodes = 1 }}
      split serve {{ scenarios = [{desk}] }}
    }}
    """
    path = write_spec(tmp_path, WATERING + suite, "suite.drift")
    assert [split.protocol for split in compiler.compile(f"{path}:suite").splits] == ["explore", "serve"]
    episodes = episodes_of(f"{path}:explore")
    assert [(each.scenario, each.labels["family"], each.feedback.noise) for each in episodes] == [
        ("suite.watering", "additive", 0.1),
        ("suite.hard.watering", "conjunctive", 0.1),
    ]
    assert episodes_of(f"{path}:suite.hard.watering", episodes=1)[0].labels["level"] == "2"
    (score,) = runtime.run(f"{path}:explore", tmp_path / "log.db", agent="oracle")
    assert list(score.by["levels"]) == ["2"]


@pytest.mark.parametrize(
    ("written", "wrong", "message"),
    [
        ("[plain.test]", "[‸hard.test]", "`hard` is not an earlier dataset"),
        ("[plain.test]", "[plain.‸tset]", "`tset` is not a split of `plain`"),
        ("[plain.test]", "[watering, ‸plain.test]", "`watering` is listed twice"),
        ("type = conjunctive", "type = ‸conjunctiv", "`conjunctiv` is not a family"),
        ("changes = 0..2", "changes = ‸0..3", "3 changes need 4 windows, but there are 3"),
        (
            "changes = 0..2\n    window first { batches = 2..12",
            "changes = ‸0..2\nwindow w { batches = 8",
            "8 of",
        ),
    ],
)
def test_a_mistake_is_reported_where_it_stands(tmp_path, written, wrong, message):
    assert message in marked_diagnostic(tmp_path, WATERING.replace(written, wrong)).message
