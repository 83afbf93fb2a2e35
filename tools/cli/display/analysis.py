"""Comparisons and explanations on the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from ....eventlog import Comparison, Estimate
from ....eventlog.metrics.intervals import MIN_UNITS, POWER
from ...formatting import estimate_text, faults_text
from .console import heading, note, say, say_json, table

if TYPE_CHECKING:
    from ....runtime.commands.explain import EpisodeExplanation, Explanation

_DECISIONS_SHOWN = 24


def print_comparison(found: Comparison, *, as_json: bool, detect: float | None = None) -> None:
    if as_json:
        say_json({"schema": 1, **msgspec.structs.asdict(found)})
        return
    verdicts = {"a": f"{found.a} is higher", "b": f"{found.b} is higher", "unclear": "unclear", None: "-"}
    rows = (
        [
            name,
            *(estimate_text(Estimate(value)) for value in (m.a, m.b)),
            estimate_text(m.difference, signed=True),
            verdicts[m.verdict],
        ]
        for name, m in found.metrics.items()
    )
    faults = ["faults", *map(faults_text, found.faults.values())]
    table((f"{found.paired} paired", found.a, found.b, "difference", "verdict"), [*rows, faults])
    if found.memory_gain:
        say(f"\nGain from memory: {estimate_text(found.memory_gain, signed=True)}")
    if detect:
        heading(f"\nEpisodes in all to detect a difference of {detect:g}, with {POWER:.0%} power")
        table(("metric", "episodes"), ((name, m.episodes_needed) for name, m in found.metrics.items()))
        note(f"These rest on the spread of {found.paired} episodes, so a small pilot gives a rough figure.")
    if found.episodes:
        heading(f"\nEpisodes that differ most in {next(iter(found.metrics))}")
        rows = (
            [_name(e.episode, e.repeat, e.seed), e.a, e.b, e.parting and e.parting.place]
            for e in found.episodes
        )
        table(("episode", found.a, found.b, "they diverge at"), rows)
    divergence = found.parting
    if divergence:
        episode = _name(divergence.episode, divergence.repeat, divergence.seed)
        heading(f"\nThey first diverge in {episode}, at {divergence.place}")
        _labelled(found.a, divergence.a)
        _labelled(found.b, divergence.b)
    else:
        say("\nThey never diverge.")
    compared = [metric for metric in found.metrics.values() if None not in (metric.a, metric.b)]
    if all(metric.verdict is None for metric in compared):
        note(f"No verdict: an interval takes {MIN_UNITS} episodes. Play more --episodes.")
    elif len(compared) > 1:
        first = f", and the first a {found.lead_confidence:.0%} one" * (
            found.lead_confidence != found.confidence
        )
        note(
            f"Each difference has a {found.confidence:.1%} interval{first}, "
            f"so that all {len(compared)} hold together at 95%."
        )
    for remark in found.notes:
        note(remark)


def print_explanations(explanations: Sequence[Explanation], *, as_json: bool) -> None:
    if as_json:
        say_json({"schema": 1, "runs": explanations})
        return
    for index, found in enumerate(explanations):
        for episode in found.episodes:
            heading(f"{found.run}: {_name(episode.episode, episode.repeat)}")
            _decisions(episode)
        if index:
            say()
        heading(f"{found.run}: mistakes by kind")
        if found.mistakes:
            table(("kind", "count"), ((kind.replace("_", " "), n) for kind, n in found.mistakes.items()))
        else:
            say("None.")
        if found.changes:
            heading(f"\n{found.run}: recovery after each change")
            rows = ((c.scenario, c.window, f"{c.recovered} of {c.episodes}", c.median) for c in found.changes)
            table(("scenario", "into window", "recovered", f"median {found.unit} until then"), rows)


def _decisions(episode: EpisodeExplanation) -> None:
    shown = episode.decisions
    if len(shown) > _DECISIONS_SHOWN:
        shown = [decision for decision in shown if decision.mistakes][:_DECISIONS_SHOWN]
        note(f"Showing {len(shown)} of {len(episode.decisions)} decisions, all with mistakes. See --task.")
    rule = None
    for decision in shown:
        task = "" if decision.place.startswith(decision.task) else f" ({decision.task})"
        heading(f"\n{decision.place}{task}: {decision.score:.0%}")
        _labelled("rule", "as above" if decision.rule == rule else decision.rule)
        _labelled("evidence", decision.evidence)
        _labelled("did", decision.did)
        if decision.reasons:
            _labelled("why", "\n".join(decision.reasons))
        if decision.mistakes:
            _labelled(
                "mistakes",
                ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in decision.mistakes.items()),
            )
        rule = decision.rule
    say()


def _labelled(label: str, text: str) -> None:
    margin = " " * max(12, len(label) + 4)
    say(f"  {label + ':':<{len(margin) - 2}}{textwrap.indent(text, margin).lstrip()}")


def _name(episode: str, repeat: int, seed: int | str | None = None) -> str:
    return episode + f" (seed {seed})" * (seed is not None) + f" (repeat {repeat})" * bool(repeat)
