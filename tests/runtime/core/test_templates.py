"""A template, which may come from somebody else's log, reads records and nothing behind them."""

import pytest

from driftlab.eventlog.messages import Tool
from driftlab.prompts import PromptError, Prompts


def rendered(template):
    return Prompts({"t.j2": template}).render("t.j2", tool=Tool("find", {"type": "object"}))


def test_a_records_fields_are_read_either_way_and_jinjas_globals_are_there():
    assert rendered('{{ tool.name }} {{ tool["parameters"].type }} {{ range(3) | sum }}') == "find object 3"


@pytest.mark.parametrize("expression", ["tool.__class__", 'tool["__class__"]', "tool.parameters.clear()"])
def test_internals_and_changes_are_refused(expression):
    with pytest.raises(PromptError, match="unsafe"):
        rendered("{{ " + expression + " }}")
