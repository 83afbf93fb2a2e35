"""Sources, compiled folders and their manifests."""

import hashlib
import json

import jsonschema
import pytest

from driftlab import compiler
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import SPEC, pumps
from tests.support.specs import episodes_of, write_spec

TWO_SPLITS = """
    scenario twin: pumps { domain = "water" }
    dataset plant {
      split test  { scenarios = [pumps, twin]; episodes = 2 }
      split train { scenarios = [pumps];       episodes = 3 }
    }
"""


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, SPEC + TWO_SPLITS)


@pytest.fixture
def folder(spec):
    driftlab("compile", spec, "-o", spec.parent / "out", "--seed", 3)
    return spec.parent / "out"


def test_any_number_of_workers_gives_the_same_bytes(spec, folder):
    driftlab("compile", spec, "-o", spec.parent / "other", "--seed", 3, "--workers", 2)
    assert files(spec.parent / "other") == files(folder)


def test_the_manifest_describes_the_files(folder):
    written = files(folder)
    manifest = json.loads(written["manifest.json"])
    test = manifest["splits"]["test"]
    assert (manifest["format"], manifest["seed"], test["episodes"]) == (2, 3, 4)
    assert test["sha256"] == hashlib.sha256(written["test.jsonl"]).hexdigest()
    assert test["composition"]["scenario"] == {"pumps": 2, "twin": 2}
    assert all(figure["min"] <= figure["max"] for figure in test["certificates"]["twin"].values())
    jsonschema.validate(
        json.loads(written["train.jsonl"].splitlines()[0]), json.loads(written["schema.json"])
    )


def test_a_folder_holds_the_episodes_of_its_spec_and_splits_share_none(spec, folder):
    test, train = episodes_of(f"{folder}:test"), episodes_of(f"{folder}:train")
    assert test == episodes_of(f"{spec}:test", seed=3)
    assert [episode.scenario for episode in test] == ["pumps", "twin"] * 2
    assert episodes_of(f"{folder}:twin") == test[1::2]
    assert len({episode.hidden.first_cases for episode in test + train}) == 7


def test_adding_a_scenario_or_more_episodes_changes_no_other(spec):
    assert episodes_of(f"{spec}:pumps", episodes=3)[:2] == episodes_of(pumps(spec.parent), episodes=2)


def test_a_run_refuses_a_dataset_that_does_not_match_its_manifest(folder):
    split, log = folder / "test.jsonl", folder / "log.db"
    split.write_bytes(split.read_bytes().replace(b'"weight":0.6', b'"weight":0.5'))
    error = driftlab(
        "run", f"{folder}:test", "--agent", "oracle", "--log", log, "--limit", 1, status=2
    ).stderr
    assert f"{split}: does not match its manifest" in error
    assert not log.exists()


def test_a_folder_that_went_through_windows_still_matches(folder):
    clean = episodes_of(f"{folder}:test")
    for path in folder.iterdir():
        path.write_bytes((path.read_text("utf-8").replace("\n", "\r\n") + "\r\n").encode("utf-8-sig"))
    assert episodes_of(f"{folder}:test") == clean


def test_a_failed_compile_leaves_the_earlier_dataset_and_other_files_alone(spec, folder):
    before = files(folder)
    driftlab("compile", pumps(spec.parent, ("leak <= flow", "leak < 0")), "-o", folder, status=2)
    assert files(folder) == before
    (spec.parent / "test.jsonl").write_text("mine")
    assert "is not part of a dataset" in driftlab("compile", spec, "-o", spec.parent, status=2).stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{spec}", ["several splits", ":test\n", ":train\n", ":twin"]),
        ("{spec}:tets", ["Did you mean `test`?"]),
        ("card_frod", ["Did you mean `card_fraud`?"]),
        ("{spec.parent}", ["not a compiled dataset"]),
    ],
)
def test_a_source_that_is_not_one_split_says_what_would_be(spec, source, words):
    with pytest.raises(compiler.InputError) as caught:
        episodes_of(source.format(spec=spec))
    assert all(word in str(caught.value) for word in words)


def test_check_prints_its_diagnostics_as_data(tmp_path):
    (found,) = driftlab_json("check", pumps(tmp_path, ("leak <=", "laek <=")), status=2)["diagnostics"]
    assert (found["code"], found["line"], found["column"]) == ("unknown-name", 8, 11)
