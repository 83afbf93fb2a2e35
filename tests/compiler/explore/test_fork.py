"""One more change, put into an episode that is already drawn."""

import pytest

from driftlab.compiler import InputError
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.spec import Spec
from tests.support.specs import ROOT

SPEC = Spec(ROOT / "specs" / "card_fraud.drift")


@pytest.fixture(scope="module")
def episode():
    return SPEC.scenario("card_fraud_relapse").sample(SampleKey(0, "card_fraud_relapse", None, 0))


def story(episode):
    return [(w.batches, {f.field: f.weight for f in w.rule.factors}) for w in episode.hidden.windows]


def cases(episode):
    return {key: episode.hidden.first_cases + later for key, later in episode.hidden.later_cases.items()}


def test_a_window_is_split_and_later_changes_apply_on_top(episode):
    forked = SPEC.changed(episode, "b3", "reverse amount_ratio")

    assert story(forked) == [
        (2, {"amount_ratio": 0.5, "device_age": -0.3, "distance": 0.2}),
        (2, {"amount_ratio": -0.5, "device_age": -0.3, "distance": 0.2}),
        (4, {"amount_ratio": -0.5, "account_age": -0.3, "distance": -0.2}),
        (4, {"amount_ratio": 0.5, "device_age": -0.3, "distance": 0.2}),
    ]
    assert cases(forked) == cases(episode)
    assert len(forked.hidden.first_cases) == 16
    assert forked.certificate == {}


def test_at_the_start_of_a_window_it_follows_that_windows_own_change(episode):
    forked = SPEC.changed(episode, "b5", "reverse account_age")
    assert story(forked)[1:] == [
        (4, {"amount_ratio": 0.5, "account_age": 0.3, "distance": -0.2}),
        story(episode)[2],
    ]


def test_a_fork_of_a_fork_keeps_both_changes(episode):
    forked = SPEC.changed(SPEC.changed(episode, "b11", "reverse distance"), "b10", "reverse device_age")
    assert story(forked)[-1] == (2, {"amount_ratio": 0.5, "device_age": 0.3, "distance": -0.2})


@pytest.mark.parametrize("index", range(4))
def test_what_any_chose_in_a_later_change_is_kept(index):
    drawn = SPEC.scenario("card_fraud").sample(SampleKey(0, "card_fraud", None, index))
    forked = SPEC.changed(drawn, "b2", "reverse any")

    first, changed, _ = ([f.direction for f in w.rule.factors] for w in forked.hidden.windows)
    assert sum(old != new for old, new in zip(first, changed, strict=True)) == 1
    assert list(story(forked)[2][1]) == list(story(drawn)[1][1])
    assert forked == SPEC.changed(drawn, "b2", "reverse any")


@pytest.mark.parametrize(
    ("at", "change", "words"),
    [
        ("b13", "reverse distance", "Write b1 to b12"),
        ("7", "reverse distance", "`7` is not a batch"),
        ("b2", "reverse distnce", "--change:1:9"),
        ("b2", "reverse account_age", "`account_age` is not active"),
        ("b2", "restore again", "has not begun"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(episode, at, change, words):
    with pytest.raises(InputError) as caught:
        SPEC.changed(episode, at, change)
    assert words in str(caught.value)
