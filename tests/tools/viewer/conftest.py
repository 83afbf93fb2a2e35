from dataclasses import replace

import pytest

from driftlab import runtime
from tests.support import clarify, explore, serve
from tests.support.server import Answer, ModelServer, Said, Usage
from tests.support.specs import write_spec
from tests.support.viewer import FORMULA, MARKUP, MODELS, viewing


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """A log of each protocol. `unruly` is a model that only ever writes a formula with markup in it."""
    folder = tmp_path_factory.mktemp("logs")
    paths = {name: folder / f"{name}.db" for name in ("explore", "serve", "clarify")}
    pumps, branches = explore.pumps(folder), ["flip_50", "static_iid"]
    runtime.run(pumps, paths["explore"], agent=["oracle", "random"], episodes=7, branch=branches)
    runtime.fork(paths["explore"], run="oracle", at="b3", name="lapsed", agent="random")
    runtime.run(serve.loans(folder), paths["serve"], agent=["oracle", "docs"])
    sheds = write_spec(folder, clarify.SPEC, "sheds.drift")
    runtime.run(sheds, paths["clarify"], agent="scientist", name=MARKUP)
    with ModelServer(lambda _: FORMULA) as server:
        runtime.run(sheds, paths["clarify"], model=server.profile(folder, "unruly"), limit=1, rounds=2)
    return paths


@pytest.fixture(scope="session")
def sites(logs):
    with viewing(logs["explore"]) as one, viewing(logs["serve"]) as two, viewing(logs["clarify"]) as three:
        yield {"explore": one, "serve": two, "clarify": three}


@pytest.fixture(scope="session")
def grid(tmp_path_factory):
    """Three models, each cheaper than the last, on three seeds."""
    folder = tmp_path_factory.mktemp("grid")

    def reply(seen):
        call = explore.play(replace(seen, messages=[Said("system", seen.model), *seen.messages]))
        return Answer(calls=[call], reasoning="Heat seems to matter.", usage=Usage(2000, 90, 8000, 0, 60))

    with ModelServer(reply) as server:
        models = [
            server.profile(folder, m, price={"input": 3 - n, "output": 0}) for n, m in enumerate(MODELS)
        ]
        runtime.run(explore.pumps(folder), folder / "grid.db", model=models, seed=[0, 1, 2], episodes=2)
    return folder / "grid.db"
