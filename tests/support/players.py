"""For each protocol, a small spec and a scripted model that plays it: what a test of all three needs."""

from tests.support import clarify, explore, serve
from tests.support.specs import write_spec

SCRIPTS = {"explore": explore.play, "serve": serve.copycat, "clarify": clarify.diligent}


def small_run(protocol, folder, model):
    """A spec, and options under which every role of the protocol is played by `model`."""
    if protocol == "explore":
        return explore.pumps(folder), {"model": model, "episodes": 2, "branch": ["flip_50", "static_iid"]}
    if protocol == "serve":
        return serve.loans(folder, serve=8, test=4), {"model": model, "method": "notes"}
    return write_spec(folder, clarify.SPEC, "sheds.drift"), {
        "model": model,
        "judge": model,
        "responder": model,
    }
