"""The dataset `servelearn`, and what holds for both retail and banking. Each domain has its own tests too."""

import re
from collections import Counter

import pytest

from driftlab import compiler
from driftlab.compiler.datasets.bundled import bundled
from driftlab.compiler.spec import Spec
from tests.support import servelearn
from tests.support.servelearn import PUBLISHED

each_tier = pytest.mark.parametrize("name", [name for name in PUBLISHED if not name.startswith("pitch")])


def test_its_one_split_holds_a_stream_of_each_of_the_nine():
    split = compiler.compile("servelearn").only_split()
    assert (split.name, split.protocol, len(split)) == ("test", "serve", 9)
    (recipe,) = Spec(bundled()["servelearn"]).recipes("servelearn")
    assert recipe.scenarios == tuple(PUBLISHED)


def test_its_files_hold_no_other_playable_scenario():
    spec = Spec(bundled()["servelearn"])
    assert {name for name in spec.names("scenario") if not spec.is_base(name)} == set(PUBLISHED)


@each_tier
def test_it_has_the_published_size(name):
    assert servelearn.size_of(name) == PUBLISHED[name]


@each_tier
def test_the_oracle_is_always_right_and_the_documents_only_where_nothing_is_hidden(tmp_path, name):
    assert servelearn.class_scores(name, tmp_path, "oracle") == (1, 1)
    assert servelearn.class_scores(name, tmp_path, "docs") == (0, 1)


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_episode_has_its_own_policies_and_change_times(name):
    timelines = [hidden.windows for hidden in servelearn.prior_of(name)]
    assert len({repr([window.state for window in windows]) for windows in timelines}) > len(timelines) / 2
    assert len({tuple(window.serve for window in windows) for windows in timelines}) > len(timelines) / 2
    assert {sum(window.serve for window in windows) for windows in timelines} == {PUBLISHED[name][1]}


@each_tier
def test_next_to_nothing_can_be_had_without_scores(name):
    assert servelearn.episode_of(name).certificate["unearned"] < 0.07


@each_tier
def test_no_wording_dominates(name):
    tasks = servelearn.episode_of(name).visible.tasks
    # Names, ids and amounts all have a capital or a digit.
    wordings = Counter(" ".join(re.findall(r"\b[a-z]+\b", task.text)) for task in tasks)
    assert max(wordings.values()) < len(tasks) / (50 if name.startswith("retail") else 10)
