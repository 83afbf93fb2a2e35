import json
import textwrap

import pytest

from driftlab import compiler
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import SPEC, pumps
from tests.support.server import ModelServer, Raw, in_turn

GOOD = f"Here it is:\n```drift{textwrap.dedent(SPEC)}```"
BAD = GOOD.replace("leak <= flow", "laek <= flow")
CONTENT = json.dumps({"concerns": []})
WORRIED = json.dumps(
    {"concerns": [{"aspect": "units", "where": "field shake", "problem": "It has no unit."}]}
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_diagnostics_and_concerns_go_back_to_the_model(tmp_path):
    with ModelServer(
        in_turn(BAD, GOOD, WORRIED, GOOD.replace("1..8 }", '1..8; unit = "mm/s" }'), CONTENT)
    ) as server:
        result = driftlab("draft", "a pumping station", "--model", server.profile(tmp_path))
    assert result.stdout == "pumping_station.drift: accepted\n"
    assert "Did you mean `leak`?" in server.requests[1].last.text
    assert "It has no unit." in server.requests[3].last.text
    (episode,) = compiler.check(tmp_path / "pumping_station.drift")
    assert "mm/s" in [field.unit for field in episode.visible.fields]


@pytest.mark.parametrize("reply", [BAD, "I cannot.", "```\nscenario base: explore {}\n```", 'use "m.yaml"'])
def test_a_draft_that_does_not_compile_is_never_a_success(tmp_path, reply):
    with ModelServer(lambda seen: reply) as server:
        printed = driftlab_json(
            "draft", "pumps", "--model", server.profile(tmp_path), "--repairs", 2, status=1
        )
    assert (printed["specs"][0]["status"], len(server.requests)) == ("rejected", 3)
    assert not list(tmp_path.glob("*.drift"))
    assert "base_url" not in server.requests[-1].text


def test_a_batch_resumes_without_paying_twice_and_spares_an_edited_file(tmp_path):
    def author(seen):
        return (
            CONTENT
            if "You review" in seen.text
            else GOOD.replace("pumps", seen.text.split("called `")[1].split("`")[0])
        )

    with ModelServer(
        lambda seen: Raw(500, "") if "scenario oil_well" in seen.text else author(seen)
    ) as server:
        command = ["draft", "water works", "oil well", "--model", server.profile(tmp_path, retries=0)]
        assert "oil_well: unfinished" in driftlab(*command, status=1).stdout
        (tmp_path / "water_works.drift").write_text("# mine now")
        server.script = author
        assert driftlab_json(*command)["usage"]["calls"] == 1
    assert (tmp_path / "water_works.drift").read_text() == "# mine now"
    assert len(list(tmp_path.glob("*.drift"))) == 3


def test_review_alone_reports_concerns_and_never_passes_an_unreadable_reply(tmp_path):
    with ModelServer(lambda seen: "Looks fine to me!") as server:
        command = ["review", pumps(tmp_path), "--model", server.profile(tmp_path)]
        assert "unfinished" in driftlab(*command, status=1).stdout
        server.script = lambda seen: WORRIED
        assert "field shake (units): It has no unit." in driftlab(*command, status=1).stdout


def test_subjects_that_are_named_alike_each_get_a_draft(tmp_path):
    with ModelServer(lambda seen: "I cannot.") as server:
        subjects = ("oil well 3", "oil well", "the oil well")
        printed = driftlab_json("draft", *subjects, "--model", server.profile(tmp_path), status=1)
    assert len({spec["name"] for spec in printed["specs"]}) == 3
