from driftlab import runtime
from driftlab.runtime.core.explainer import WindowSpan
from driftlab.tools.viewer.rule_changes import rule_spans
from tests.support.serve import LOANS
from tests.support.specs import write_spec
from tests.support.viewer import read, viewing

TWIN = """
  rule twin: renew {
    when = l.shelf == fiction
    then = refuse; reason = overdue
    says = "Secret: these shelves are held back: fiction."
    documented = false; active = false
  }
  timeline {
    hidden = 50%
    window one { serve = 12; test = 4 }
    change { remove held_back; introduce twin }
    window two { serve = 12; test = 4 }
    change { restore one }
    window three { serve = 12; test = 4 }
    change { set held = [law] }
    window four { serve = 12; test = 4 }
  }
}
"""


def test_rules_that_read_alike_are_told_apart_by_name(tmp_path):
    spec = write_spec(tmp_path, LOANS.partition("timeline {")[0] + TWIN, "loans.drift")
    runtime.run(spec, tmp_path / "log.db", agent="oracle")
    with viewing(tmp_path / "log.db") as url:
        two, three, four = read(f"{url}timeline").split(" serving tasks ")[-3:]
    assert ("New: twin" in two, "No longer: held_back" in two, "Changed" in two) == (True, True, False)
    assert ("Back: held_back" in three, "No longer: twin" in three, "New" in three) == (True, True, False)
    assert "Changed: held_back" in four
    assert "maps" in four.partition("Was:")[2]


def test_the_lines_of_a_rule_without_clauses_name_themselves():
    rules = ["1. No maps.\n2. No law.", "1. No law.", "1. No maps.\n2. No law."]
    spans = rule_spans([WindowSpan("w", 1, 1, rule) for rule in rules])
    assert [[line.status for line in span.lines] for span in spans] == [["", ""], ["No longer"], ["Back"]]
