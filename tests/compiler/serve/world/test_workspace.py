"""Tools and actions, on one task's copy of the tables."""

from decimal import Decimal

import pytest

from driftlab.compiler.serve.world.workspace import ToolError, World
from tests.support.serve_specs import desk

STATEMENTS = """
    table depot {
      rows = 3
      field city: words(["Oslo", "Riga", "Bern"]) { unique = true }
      field load: integer = 0
    }
    tool find_depot: find(depot, city)
    tool find_load:  find(depot, load)
    action store(d: depot) { set d.load = d.load + 1 }
    action move(p: parcel, street: text) { set p.street = street }
    action swap(a: parcel, s: sender) { set a.weight = s.credit; set s.credit = a.weight }
    action split(p: parcel, ways: integer) { set p.street = "gone"; set p.weight = p.weight / ways }
    action add(s: sender, weight: decimal) {
      create parcel { sender = s; weight = weight; holds = books; street = "Quay" }
    }
    action enrol(weights: list(decimal)) {
      create sender {
        name = "New"; credit = 0
        parcels = list(parcel(weight = w, holds = books, street = "Quay") for w in weights)
      }
    }
"""


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    return desk(tmp_path_factory.mktemp("world"), STATEMENTS)


@pytest.fixture
def opened(episode):
    world = World(episode.visible)
    return lambda: world.open(episode.visible.tasks[0])


@pytest.fixture
def parcel(episode, opened):
    return opened().read("get_parcel", {"id": episode.visible.tasks[0].arguments["p"]})


def after(tables, *calls):
    for action, arguments in calls:
        tables.apply(action, arguments)
    return tables.changes()


def test_a_lookup_has_children_inline_and_references_as_ids(opened, parcel):
    assert parcel in opened().read("get_sender", {"id": parcel["sender"]})["parcels"]
    assert parcel["postage"] == round(parcel["weight"] / 3, 2)


def test_a_task_changes_only_its_own_copy_of_a_shared_row(opened):
    mine = opened()
    (depot,) = mine.read("find_depot", {"city": " riga "})
    assert after(mine, ("store", {"d": depot["id"]})) == (f"{depot['id']}.load = 1",)
    assert [row["id"] for row in mine.read("find_load", {"load": 1})] == [depot["id"]]
    assert opened().read("find_load", {"load": 1}) == []


def test_every_line_of_an_action_reads_the_state_from_before(opened, parcel):
    tables = opened()
    credit = tables.read("get_sender", {"id": parcel["sender"]})["credit"]
    tables.apply("swap", {"a": parcel["id"], "s": parcel["sender"]})
    assert tables.read("get_sender", {"id": parcel["sender"]})["credit"] == parcel["weight"]
    assert tables.read("get_parcel", {"id": parcel["id"]})["weight"] == credit


def test_a_failed_call_says_why_and_changes_nothing(opened, parcel):
    tables = opened()
    sent = after(tables, ("send", {"p": parcel["id"]}))
    for action, arguments, message in [
        ("send", {"p": parcel["id"]}, "It has left"),
        ("send", {"p": "PAR-1"}, 'no parcel with the id "PAR-1"'),
        ("send", {"p": parcel["sender"]}, "from the sender table"),
        ("split", {"p": parcel["id"], "ways": 0}, "divides by zero"),
    ]:
        with pytest.raises(ToolError, match=message):
            tables.apply(action, arguments)
    assert tables.changes() == sent


def test_new_rows_compare_by_content_in_any_order(opened, parcel):
    one, two = (("add", {"s": parcel["sender"], "weight": weight}) for weight in (1, "2.5"))
    assert after(opened(), one, two) == after(opened(), two, one) != after(opened(), one, one)
    enrolled = [after(opened(), ("enrol", {"weights": weights})) for weights in ([1, 2], [2.0, 1], [1, 3])]
    assert enrolled[0] == enrolled[1] != enrolled[2]


def test_a_new_child_joins_its_parent(opened, parcel):
    tables = opened()
    (id,) = tables.apply("add", {"s": parcel["sender"], "weight": 0.1 + 0.2}).created
    newest = tables.read("get_sender", {"id": parcel["sender"]})["parcels"][-1]
    assert (newest["id"], newest["weight"], newest["status"]) == (id, Decimal("0.30"), "waiting")


def test_text_compares_without_case_spacing_or_commas(opened, parcel):
    def moved(street):
        return after(opened(), ("move", {"p": parcel["id"], "street": street}))

    assert moved("1 Elm Way, Bern") == moved(" 1 elm way  bern.") != moved("2 Elm Way, Bern")
    assert moved(parcel["street"].upper()) == ()
