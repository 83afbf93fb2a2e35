"""What generated questions promise."""

from collections import Counter

import pytest

from driftlab import compiler
from tests.support.clarify import SPEC
from tests.support.specs import episodes_of, write_spec


@pytest.fixture(scope="module")
def bundled():
    return episodes_of("ambiguous")


def test_the_clues_fit_the_stated_lookalikes_and_the_target_is_one(bundled):
    assert Counter(e.scenario for e in bundled) == {
        "which_trail": 100,
        "which_teapot": 100,
        "which_game": 100,
    }
    for episode in bundled[::7]:
        library, question = episode.visible.library, episode.visible.question
        fitting = [
            title
            for page, title in enumerate(library.titles)
            if all(library.facts(page)[field].phrase in question for field in episode.visible.clues)
        ]
        assert 3 <= len(fitting) == episode.certificate["lookalikes"] <= 8
        assert episode.hidden.answer in fitting
        assert episode.hidden.answer not in question + episode.hidden.context
        assert episode.certificate["rounds"] <= episode.visible.rounds


def test_no_target_comes_twice_even_when_a_table_runs_out(tmp_path):
    episodes = episodes_of(write_spec(tmp_path, SPEC), episodes=80)
    assert len({(e.visible.library, e.hidden.answer) for e in episodes}) == 80


def test_more_episodes_leave_the_first_as_they_were(tmp_path):
    path = write_spec(tmp_path, SPEC)
    assert episodes_of(path, episodes=40)[:6] == episodes_of(path) != episodes_of(path, seed=1)


def test_windows_and_tasks_get_their_shares_and_take_turns(tmp_path):
    second = (
        'task by_owner(s: shed) { reveal = owner; lookalikes = 2..12; answer = s.name; says = "{clues}?" }'
    )
    windows = "window one { test = 4 }; window two { test = 2; tasks = [by_owner] }"
    text = SPEC.replace("timeline {", second + "\ntimeline {").replace("window all { test = 6 }", windows)
    turns = [(e.labels["window"], e.labels["task"]) for e in episodes_of(write_spec(tmp_path, text))]
    assert turns == [("one", "find"), ("two", "by_owner"), ("one", "by_owner")] * 2


def test_the_asker_does_not_know_the_answer_even_if_its_field_has_says(tmp_path):
    text = SPEC.replace("unique = true", 'unique = true; says = "is called {name}"')
    hidden = episodes_of(write_spec(tmp_path, text))[0].hidden
    assert list(hidden.values) == ["paint", "width", "damp", "owner"]


def test_the_same_seed_gives_the_same_few_megabytes_on_any_number_of_workers(tmp_path):
    manifest = compiler.write(compiler.compile("which_trail", workers=2), tmp_path)
    assert manifest.splits["which_trail"].sha256[:16] == "76d5fda7a7afc179"
    assert (tmp_path / "which_trail.jsonl").stat().st_size < 3_000_000


def test_the_preview_marks_the_target_among_its_lookalikes(bundled):
    episode = bundled[0]
    panels = {panel.title: panel for panel in compiler.preview(episode)}
    rows = panels["Lookalikes"].rows
    assert len(rows) == episode.certificate["lookalikes"]
    assert [row[0] for row in rows if row[-1]] == [episode.hidden.answer]
    assert episode.visible.question in panels["What the agent is told"].text
