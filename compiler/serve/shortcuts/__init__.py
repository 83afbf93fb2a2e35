"""Ways to answer a serve stream without a single score. A benchmark is sound only if none of them works.

    exam = ShortcutExam(episode, prior_of(scenario.plan, episode))
    scores = {name: exam.score(shortcut) for name, shortcut in SHORTCUTS.items()}

They are scored on the compiled episode, with no engine and no log. One episode has few independent limits and
categories, so a guess can be lucky: judge a shortcut by its mean over several episodes.

    exam.py         what a shortcut may know, and how it is scored
    from_inputs.py  the shortcuts that see only the documents and the requests
    from_prior.py   those that also know the spec
"""

from .exam import Shortcut, ShortcutExam, ShortcutScore, prior_of
from .from_inputs import busier_side, contrarian, pile_up
from .from_prior import another_episode, informed_contrarian, prior_majority, prior_odds, rule_frequency

__all__ = ["SHORTCUTS", "Shortcut", "ShortcutExam", "ShortcutScore", "prior_of"]

SHORTCUTS: dict[str, Shortcut] = {
    shortcut.__name__: shortcut
    for shortcut in (
        contrarian,
        pile_up,
        busier_side,
        another_episode,
        prior_majority,
        prior_odds,
        informed_contrarian,
        rule_frequency,
    )
}
