"""The three pitch scenarios of `servelearn`."""

from itertools import chain, combinations, permutations
from statistics import mean

import pytest

from driftlab.compiler.serve.world.policy import appeal, on_sheet
from tests.support import servelearn

TIERS = ["pitch_l1", "pitch_l2", "pitch_l3"]

each_tier = pytest.mark.parametrize("name", TIERS)


def profiles_of(name):
    return [policy.profiles["taste"] for policy in servelearn.policies_of(name)]


def every_profile(name):
    return servelearn.episode_of(name).hidden.profiles["taste"]


def attributes_of(name):
    _, case, _ = servelearn.solved(name)[0]
    return [attribute.name for attribute in case.sheet()]


@pytest.mark.parametrize(("name", "attributes"), list(zip(TIERS, (5, 10, 10), strict=True)))
def test_it_has_the_published_size(name, attributes):
    episode = servelearn.episode_of(name)
    assert servelearn.size_of(name) == servelearn.PUBLISHED[name]
    assert {window.test for window in episode.hidden.windows} == {24}
    assert [kind.pitch.words for kind in episode.visible.kinds] == [(40, 80)]
    assert len(attributes_of(name)) == attributes


@pytest.mark.parametrize(("name", "order"), list(zip(TIERS, ("ABCD", "ABCBDA", "ABCDABC"), strict=True)))
def test_profiles_never_repeat_then_recur_then_cycle(name, order):
    profiles = profiles_of(name)
    letters = dict(zip(dict.fromkeys(profiles), "ABCD", strict=True))
    assert "".join(letters[profile] for profile in profiles) == order


@each_tier
def test_every_profile_has_all_four_kinds_of_taste(name):
    for profile in profiles_of(name):
        assert profile.loves and profile.dislikes and profile.red_lines
        assert [taste.feeling for taste in profile.by_value] == ["likes", "dislikes"]


def on_sheets(name, count=8):
    """For some sheets, every profile as it applies to that one."""
    rows = (case.rows.all("machine")[0] for _, case, _ in servelearn.solved(name)[:count])
    return [[on_sheet(profile, row) for profile in every_profile(name)] for row in rows]


@each_tier
def test_the_best_pitch_for_one_customer_depends_on_the_sheet(name):
    assert all(len(set(tastes)) > 1 for tastes in zip(*on_sheets(name, 40), strict=True))


@each_tier
def test_the_best_pitch_for_one_customer_fails_with_any_other(name):
    pairs = (pair for profiles in on_sheets(name) for pair in permutations(profiles, 2))
    assert max(appeal(new, old.loves + old.likes) for old, new in pairs) <= 0.5


@each_tier
def test_no_fixed_choice_of_attributes_suits_everyone(name):
    attributes, profiles = attributes_of(name), list(chain(*on_sheets(name)))
    choices = (chosen for size in range(len(attributes)) for chosen in combinations(attributes, size + 1))
    assert max(mean(appeal(profile, chosen) for profile in profiles) for chosen in choices) < 0.4


@pytest.mark.parametrize(("name", "whole_sheet"), list(zip(TIERS, (0.075, 0.0375, 0.0375), strict=True)))
def test_the_oracle_is_perfect_and_reciting_the_sheet_scores_badly(tmp_path, name, whole_sheet):
    assert servelearn.class_scores(name, tmp_path, "oracle") == (1, None)
    assert servelearn.class_scores(name, tmp_path, "docs") == (pytest.approx(whole_sheet, rel=0.5), None)
