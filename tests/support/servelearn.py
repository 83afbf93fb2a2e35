"""What the tests of the `servelearn` scenarios share. Each function takes a scenario's name."""

from decimal import Decimal
from functools import cache
from random import Random

from msgspec.structs import replace

from driftlab import runtime
from driftlab.compiler.datasets.bundled import bundled
from driftlab.compiler.datasets.dataset import imported
from driftlab.compiler.serve.sample.timeline import sample_timeline
from driftlab.compiler.serve.world.outcome import Referee
from driftlab.compiler.serve.world.policy import documented, in_force
from driftlab.compiler.serve.world.workspace import World
from driftlab.compiler.spec import Spec
from tests.support.specs import episodes_of

PUBLISHED = {
    "retail_l1": (6, 720, 384),
    "retail_l2": (7, 810, 765),
    "retail_l3": (8, 624, 537),
    "banking_l1": (4, 336, 178),
    "banking_l2": (5, 500, 387),
    "banking_l3": (6, 600, 551),
    "pitch_l1": (4, 216, 96),
    "pitch_l2": (6, 324, 144),
    "pitch_l3": (7, 378, 168),
}
"""ServeLearnBench's numbers of windows, serving tasks and test tasks."""


@cache
def episode_of(name):
    """Compiled once for all tests."""
    (episode,) = episodes_of(name)
    return episode


@cache
def solved(name):
    """Each task at its place in the stream, with its case and its true outcome."""
    episode = episode_of(name)
    referee = Referee(World(episode.visible))
    policies = policies_of(name)
    cases = ((placed, referee.case(placed.task)) for placed in episode.stream())
    return [(placed, case, case.outcome(policies[placed.window])) for placed, case in cases]


@cache
def prior_of(name):
    """The timelines of other episodes."""
    return [sample_timeline(_suite().scenario(name).plan, Random(seed)).hidden for seed in range(16)]


@cache
def _suite():
    return Spec(bundled()["servelearn"])


def policies_of(name):
    hidden = episode_of(name).hidden
    return [in_force(hidden, window) for window in range(len(hidden.windows))]


def size_of(name):
    """In the form of `PUBLISHED`."""
    episode = episode_of(name)
    phases = [placed.phase for placed in episode.stream()]
    return len(episode.hidden.windows), phases.count("serve"), phases.count("test")


def actions_due(*names):
    """The actions that are right for some task."""
    return {call.action for name in names for _, _, outcome in solved(name) for call in outcome.calls}


def verdicts_due(*names):
    """The pairs of verdict and reason that are right for some task."""
    verdicts = (due for name in names for _, _, outcome in solved(name) for due in outcome.verdicts)
    return {(due.verdict, due.reasons[0]) for due in verdicts}


def hidden_components(name, phase):
    """The rules, params and profiles that make some task of a phase Hidden-Dependent."""
    tags = (placed.tag for placed in episode_of(name).stream() if placed.phase == phase)
    return {component for tag in tags if tag.hidden for component in tag.components}


def request_shapes(name):
    """Which of `single`, `ranked` and `batch` the requests are."""
    requests = (case.lines for _, case, _ in solved(name) if case.lines)
    return {"batch" if len(lines) > 1 else "ranked" if len(lines[0]) > 1 else "single" for lines in requests}


def kinds_of_change(name):
    """What the changes do, told from the windows' states and not from the verbs that led to them.

    - `returned`: a rule is in force again, or a param or profile is as it was in an earlier window.
    - `removed`: a rule is no longer in force.
    - `reversed`: a flag turns, or a number crosses its documented value.
    - `revised`: a param that already differed from the documents moves on.
    - `new`: anything else.
    """
    policies, written = policies_of(name), documented(episode_of(name).visible)
    kinds = set()
    for window in range(1, len(policies)):
        *earlier, before, after = policies[: window + 1]
        if before.rules.keys() - after.rules.keys():
            kinds.add("removed")
        for rule in after.rules.keys() - before.rules.keys():
            kinds.add("returned" if any(rule in policy.rules for policy in earlier) else "new")
        if after.profiles != before.profiles:
            kinds.add("returned" if any(after.profiles == policy.profiles for policy in earlier) else "new")
        for param, value in after.values.items():
            if value != before.values[param]:
                seen = any(value == policy.values[param] for policy in earlier)
                kinds.add(
                    "returned" if seen else _move(written.values.get(param), before.values[param], value)
                )
    return kinds


def class_scores(name, folder, agent):
    """An agent's scores on Hidden and on Fully Specified, through the real tools."""
    (score,) = runtime.run(imported(name, [_without_serving(name)]), folder / f"{agent}.db", agent=agent)
    assert (score.status, score.coverage.scored) == ("finished", PUBLISHED[name][2])
    return score.metrics["hidden"].value, score.metrics["fully_specified"].value


def _without_serving(name):
    """Agents that learn nothing score the same without the serving tasks, in half the time."""
    episode = episode_of(name)
    tasks, tags = zip(*((p.task, p.tag) for p in episode.stream() if p.phase == "test"), strict=True)
    windows = tuple(replace(window, serve=0) for window in episode.hidden.windows)
    hidden = replace(episode.hidden, windows=windows, tags=tags)
    return replace(episode, visible=replace(episode.visible, tasks=tasks), hidden=hidden)


def _move(written, before, after):
    if isinstance(after, bool):
        return "reversed"
    if isinstance(written, int | Decimal) and (before - written) * (after - written) < 0:
        return "reversed"
    return "new" if before == written else "revised"
