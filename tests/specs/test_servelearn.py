"""The dataset `servelearn`. Each domain's own tests draw and play its scenarios."""

from driftlab import compiler
from driftlab.compiler.bundled import bundled
from driftlab.compiler.spec import Spec
from tests.support.servelearn import PUBLISHED


def test_its_one_split_holds_a_stream_of_each_of_the_nine():
    split = compiler.compile("servelearn").only_split()
    assert (split.name, split.protocol, len(split)) == ("test", "serve", 9)
    (recipe,) = Spec(bundled()["servelearn"]).recipes("servelearn")
    assert recipe.scenarios == tuple(PUBLISHED)


def test_its_files_hold_no_other_playable_scenario():
    spec = Spec(bundled()["servelearn"])
    assert {name for name in spec.names("scenario") if not spec.is_base(name)} == set(PUBLISHED)
