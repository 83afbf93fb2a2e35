"""The statements that no protocol defines: those at the top of a file, and those of extension."""

from __future__ import annotations

from typing import Annotated

from .attributes import Attributes, Positive, Word, Words
from .blocks import Form
from .descriptions import Takes


class SplitAttributes(Attributes):
    scenarios: Annotated[Words, Takes("a list of scenarios", names=("scenario",))]
    """The scenarios of the split, all of one protocol. Their episodes are interleaved."""
    episodes: Positive | None = None
    """How many episodes to sample of each scenario. By default, each scenario uses its own number."""


class PlacementAttributes(Attributes):
    """What any declaration of a scenario can say in its block. Inheritance reads it and takes it out."""

    before: Annotated[Word, Takes("a name of the same kind")] | None = None
    """Moves the declaration in front of the named one. By default, a new declaration goes last."""


OVERRIDE = Form(
    "set timeline.probes = 4",
    about="Changes one attribute of what is inherited, and keeps the rest of its block. Each part of the "
    "path names a block by its name, by its kind if there is only one, or by both. The last part is an "
    "attribute, or a param, whose first value it sets.",
)
SPLIT = Form(
    "split test { scenarios = [a, b]; episodes = 16 }",
    needs="name body",
    about="A named part of a dataset. Two splits never share an episode, even of the same scenario.",
    attributes=SplitAttributes,
)
DATASET = Form(
    "dataset name { split test { … } }",
    needs="name body",
    about="Episodes in named splits. Any other declaration in it extends each of its scenarios, which is "
    "then called `dataset.scenario`.",
    forms={"split": SPLIT},
)
SCENARIO = Form(
    "scenario name: explore { … }",
    needs="name type body",
    about="A world, its hidden rules, and a timeline. The name after the colon is a protocol, or a scenario "
    "to extend. A declaration with an inherited name replaces the whole inherited one and keeps its "
    "position, but `require` lines accumulate. Without a timeline it is only a base, which is checked but "
    "cannot be played.",
    parts={"type": Takes("a protocol or a scenario", names=("scenario",))},
)
USE = Form(
    'use "base.drift"',
    about="Makes the scenarios of another file available. The path is relative to this file. If there is no "
    "such file, the bundled file of that name is used.",
)
FILE_FORMS = {"scenario": SCENARIO, "dataset": DATASET, "use": USE}
