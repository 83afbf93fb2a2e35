import copy
import json
import pickle
from types import SimpleNamespace

import pytest
import yaml

from driftlab import runtime
from driftlab.runtime.serve.lazy_copy import lazy_copy
from tests.support.serve import loans


def large_state():
    items = [{"seen": [number]} for number in range(100)]
    return SimpleNamespace(items=items, by_name={str(number): item for number, item in enumerate(items)})


@pytest.mark.parametrize(
    "reach",
    [
        "s.items[3]",
        "s.items[-2:][0]",
        "next(iter(s.items))",
        "next(reversed(s.items))",
        "sorted(s.items, key=str)[5]",
        "s.items.pop()",
        "([] + s.items)[1]",
        "(s.items + [])[1]",
        "(s.items * 2)[150]",
        "[*s.items][1]",
        "tuple(s.items)[1]",
        "s.items.copy()[1]",
        "copy.copy(s.items)[1]",
        "s.items.sort(key=str) or s.items[7]",
        "s.items.append({'seen': []}) or s.items[-1]",
        "s.by_name['4']",
        "s.by_name.get('4')",
        "s.by_name.setdefault('4')",
        "dict(s.by_name)['4']",
        "{**s.by_name}['4']",
        "({} | s.by_name)['4']",
        "list(s.by_name.values())[4]",
        "list(s.by_name.items())[4][1]",
        "s.by_name.popitem()[1]",
    ],
)
def test_it_acts_like_a_deep_copy(reach):
    original = large_state()
    lazy, deep = lazy_copy(original), copy.deepcopy(original)
    for state in (lazy, deep):
        eval(reach, {"s": state, "copy": copy})["seen"].append("changed")
    assert original == large_state()
    assert json.dumps(vars(lazy)) == json.dumps(vars(deep))
    assert lazy == deep


def test_it_is_written_out_like_the_original():
    items = large_state().items
    assert yaml.safe_dump(lazy_copy(items)) == yaml.safe_dump(items)
    assert type(pickle.loads(pickle.dumps(lazy_copy(items)))) is list


def test_a_task_copies_only_what_it_reads_of_a_large_state(tmp_path):
    copied = []

    class Entry:
        def __deepcopy__(self, memo):
            copied.append(self)
            return Entry()

    class Hoarder(runtime.Method):
        def start(self):
            return {"entries": [Entry() for _ in range(1000)]}

        def update(self, state, records):
            return state

        def context(self, state, task):
            return [type(entry).__name__ for entry in state["entries"][-2:]]

    runtime.run(loans(tmp_path, 4, 2), tmp_path / "log.db", agent="docs", method=Hoarder)
    assert len(copied) == 2 * 12
