"""The serve splits of `frontier`. What learners score on them is left to `driftlab audit`, which is slow."""

from collections import defaultdict
from itertools import cycle, groupby
from random import Random
from statistics import fmean

import pytest

from driftlab.compiler.datasets.bundled import bundled
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.serve.sample.timeline import sample_timeline
from driftlab.compiler.spec import Spec

DATASET = "frontier"
SPEC = Spec(bundled()[DATASET])
SPLITS = {recipe.split: recipe.scenarios for recipe in SPEC.recipes(DATASET)}
TEST, TRAIN = ([name.removesuffix("_l1") for name in SPLITS[s][::3]] for s in ("serve", "serve_train"))


def test_each_split_has_its_own_domains_at_three_levels():
    assert len(set(TEST)) == 6 and len(set(TRAIN) - set(TEST)) == 12
    for split, domains in (("serve", TEST), ("serve_train", TRAIN)):
        labels = [SPEC.scenario(name).plan.labels for name in SPLITS[split]]
        assert labels == [{"domain": domain, "level": level} for domain in domains for level in "123"]


@pytest.mark.parametrize("level", "123")
def test_a_level_is_the_same_in_every_domain_and_has_at_most_300_tasks(level):
    first, *others = (SPEC.scenario(f"{domain}_l{level}") for domain in TEST + TRAIN)
    assert all((each.plan.lengths, each.feedback) == (first.plan.lengths, first.feedback) for each in others)
    tests = sum(window.test for window in first.plan.hidden.windows)
    assert tests + sum(length.most for length in first.plan.lengths) <= 300


@pytest.mark.parametrize("domain", TEST + TRAIN)
def test_episodes_draw_which_rules_exist(domain):
    plan = SPEC.scenario(f"{domain}_l1").plan
    openings = {sample_timeline(plan, Random(seed)).hidden.windows[1].state.active for seed in range(40)}
    assert len(openings) >= 6


@pytest.mark.parametrize(("domain", "level"), list(zip(TEST + TRAIN, cycle("123"))))
def test_a_stream_is_certified_and_tests_its_changes(domain, level):
    name = f"{domain}_l{level}"
    episode = SPEC.scenario(name).sample(SampleKey(0, name, None, 0))
    assert episode.certificate["unearned"] < 0.2 and episode.certificate["least_evidence"] >= 3

    changed = defaultdict(list)
    for placed in episode.stream():
        if placed.phase == "test" and placed.tag.hidden:
            changed[placed.window].append(placed.tag.changed)
    assert len(changed) == len(episode.hidden.windows) - 1
    assert fmean(map(fmean, changed.values())) > 0.7

    def history(rule):
        return [is_active for is_active, _ in groupby(rule in w.state.active for w in episode.hidden.windows)]

    assert [False, True, False, True] in (history(rule.name)[:4] for rule in episode.hidden.rules)
