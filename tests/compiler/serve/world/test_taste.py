"""A taste that attaches to an attribute's value."""

from driftlab.compiler.serve.world.outcome import Referee
from driftlab.compiler.serve.world.policy import describe, in_force
from driftlab.compiler.serve.world.workspace import World
from tests.support.specs import episodes_of, marked_diagnostic, write_spec

MUGS = """
    scenario mugs: serve {
      role = "You sell mugs."
      table mug {
        field price: integer(1..20)      { says = "costs {price} euros" }
        field body:  choice(steel, clay) { says = "is made of {body}" }
      }
      mechanism taste: preference(mug) {
        profile plain { loves = [price < 8]; likes = [body == clay]; red_lines = [price > 14] }
      }
      task pitch(m: mug) { judge = taste(m); says = "Pitch this mug." }
      timeline { window only { serve = 20; test = 10 } }
    }
"""


def test_each_sheet_is_judged_by_its_own_values_and_has_something_to_like(tmp_path):
    (episode,) = episodes_of(write_spec(tmp_path, MUGS))
    referee, policy = Referee(World(episode.visible)), in_force(episode.hidden, 0)
    seen = set()
    for task in episode.visible.tasks:
        cells, taste = task.rows[0].cells, referee.case(task).outcome(policy).profile
        wanted = (cells["price"] < 8, cells["body"] == "clay", cells["price"] > 14)
        assert (taste.loves == ("price",), taste.likes == ("body",), taste.red_lines == ("price",)) == wanted
        assert taste.loves or taste.likes
        seen.add(wanted)
    assert len(seen) == 4
    assert "loves to hear about price < 8" in describe(policy, episode.visible.kinds)


def test_a_condition_is_about_one_attribute(tmp_path):
    text = MUGS.replace("[price < 8]", "[‸price < 8 and body == clay]")
    assert "about one attribute" in marked_diagnostic(tmp_path, text).message
