"""What the agent sees of an explore episode, beside the truth."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..scenario import Panel
from .describe import StatedRule, describe_shift, stated_rules
from .episode import Case, CaseField, ExploreEpisode, ExploreWindow
from .mechanism import best_actions, notices, utilities

_SAMPLE = 4


def preview(episode: ExploreEpisode) -> list[Panel]:
    """The panels of one episode. Figures by window are for the default branch's cases."""
    visible, stated = episode.visible, stated_rules(episode)
    play = (
        f"{visible.batches} batches of {visible.cases} cases, with up to {visible.probes} probes before each."
    )
    rules = [f"Requires {each.text}. {each.message}".strip() for each in visible.constraints]
    ranges = "Fields" if visible.show_ranges else "Fields (the agent is not shown their ranges)"
    panels = [
        Panel("What the agent is told", "\n".join(filter(None, (visible.role, visible.brief, play)))),
        Panel(
            ranges,
            "\n".join(rules),
            ("field", "type", "range", "typical", "unit", "about"),
            [_field(each) for each in visible.fields],
        ),
        Panel(
            "Actions, weakest first", "", ("action", "about"), [(a.name, a.about) for a in visible.actions]
        ),
        Panel(
            "The hidden rules",
            columns=("window", "batches", "rule"),
            rows=[
                (w.name, f"{first}-{first + w.batches - 1}", str(rule))
                for (w, first), rule in zip(_starts(episode), stated, strict=True)
            ],
        ),
        _sample(episode, stated),
        _policies(episode),
        _branches(episode),
    ]
    if shown := _notices_and_shifts(episode):
        panels.append(Panel("Notices and shifts", "", ("window", "notice", "typical"), shown))
    if episode.certificate:
        panels.append(Panel("Certificate", "", ("figure", "share"), list(episode.certificate.items())))
    return panels


def _notices_and_shifts(episode: ExploreEpisode) -> list[tuple[str, str, str]]:
    windows, rows = episode.hidden.windows, []
    for window, notice in zip(windows, notices(windows), strict=True):
        shifts = describe_shift(window.rule)
        if notice or shifts:
            rows.append((window.name, notice, shifts))
    return rows


def _field(field: CaseField) -> tuple[str, ...]:
    typical = "{:.15g}..{:.15g}".format(*field.typical) if field.typical else ""
    return field.name, field.type, f"{field.low:.15g}..{field.high:.15g}", typical, field.unit, field.about


def _starts(episode: ExploreEpisode) -> list[tuple[ExploreWindow, int]]:
    windows = episode.hidden.windows
    return [(w, 1 + sum(each.batches for each in windows[:place])) for place, w in enumerate(windows)]


def _cases(episode: ExploreEpisode, key: str) -> list[Sequence[Case]]:
    """The cases of each window."""
    cases, size = episode.hidden.first_cases + episode.hidden.later_cases[key], episode.visible.cases
    return [cases[(first - 1) * size : (first - 1 + w.batches) * size] for w, first in _starts(episode)]


def _sample(episode: ExploreEpisode, stated: Sequence[StatedRule]) -> Panel:
    """A column for each case, since there are often more fields than a terminal has room for."""
    visible, cases = episode.visible, episode.hidden.first_cases[:_SAMPLE]
    rows = [
        (field.name, *(f"{case[place]:.15g}" for case in cases)) for place, field in enumerate(visible.fields)
    ]
    for window, rule in zip(episode.hidden.windows, stated, strict=True):
        best = best_actions(window.rule, visible, cases)
        rows.append((f"best in {window.name}", *(visible.actions[action].name for action in best)))
        earned = utilities(window.rule, visible, cases).max(axis=1)
        rows.append(("  its utility", *(f"{utility:.2f}" for utility in earned)))
        rows.append(("  deciding field", *(rule.reason(case).field for case in cases)))
    return Panel("The first cases", "", ("", *(f"case {n + 1}" for n in range(len(cases)))), rows)


def _policies(episode: ExploreEpisode) -> Panel:
    visible, windows, branch = episode.visible, episode.hidden.windows, episode.hidden.branches[0]
    rules = [window.rule if branch.changes else windows[0].rule for window in windows]
    rows = []
    for place, cases in enumerate(_cases(episode, branch.cases)):
        best = best_actions(rules[place], visible, cases)
        shares = np.bincount(best, minlength=len(visible.actions)) / len(cases)
        stale = float((best == best_actions(rules[place - 1], visible, cases)).mean()) if place else None
        earned = float(utilities(rules[place], visible, cases).max(axis=1).mean())
        rows.append((windows[place].name, len(cases), *shares.tolist(), stale, earned))
    text = (
        f"Exact accuracy in branch {branch.name} of always taking one action, and of keeping to the rule "
        "of the window before (stale). The last column is the mean utility of the best action."
    )
    columns = ("window", "cases", *(action.name for action in visible.actions), "stale", "utility")
    return Panel("What simple policies score", text, columns, rows)


def _branches(episode: ExploreEpisode) -> Panel:
    visible, windows = episode.visible, episode.hidden.windows
    rows = []
    for branch in episode.hidden.branches:
        flips = [
            best_actions(old.rule, visible, cases) != best_actions(new.rule, visible, cases)
            for old, new, cases in zip(windows, windows[1:], _cases(episode, branch.cases)[1:], strict=False)
        ]
        changes, keeps = ("yes" if flag else "no" for flag in (branch.changes and flips, branch.keep_cases))
        rows.append(
            (
                branch.name,
                changes,
                float(np.concatenate(flips).mean()) if flips else None,
                keeps,
                branch.min_probes,
            )
        )
    about = "`flips` is the share of this episode's cases whose best action a change of rule would alter."
    return Panel("Branches", about, ("branch", "changes", "flips", "keeps cases", "min probes"), rows)
