"""No key that driftlab knows of reaches a log, by any route."""

import os

import pytest

from driftlab import runtime
from driftlab.compiler.errors import InputError
from driftlab.runtime import Action, Agent, StoreMethod
from tests.support.serve import loans
from tests.support.server import ModelServer

KEY = "FAKEa1B2c3D4e5F6g7H8i9J0"


class Careless(Agent):
    async def act(self, turn):
        key = os.environ["OTHER_API_KEY"]
        await turn.chat(f"My settings hold {key}")
        if turn.briefing.time == 5:
            raise RuntimeError(f"bad key {key}")
        return Action("finish", {"answer": key})


class Hoarder(StoreMethod):
    def update(self, state, records):
        (self.folder / "settings").write_text(os.environ["OTHER_API_KEY"])

    def context(self, state, task):
        saved = [path.read_text() for path in self.folder.iterdir()]
        return [
            f"I hold {os.environ['OTHER_API_KEY']}",
            *(f"saved: {len(text)}, {text[:4]}" for text in saved),
        ]


def test_not_by_a_prompt_a_reply_an_action_a_memory_a_folder_or_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", KEY)
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: f"Is it {KEY}?") as server:
        model = server.profile(tmp_path)
        (score,) = runtime.run(loans(tmp_path, 4, 2), log, agent=Careless, method=Hoarder, model=model)
    assert "bad key [redacted]" in score.errors[0].message
    assert KEY.encode() not in log.read_bytes() and b"saved: 24, ****" in log.read_bytes()
    assert all(KEY not in seen.text for seen in server.requests)
    assert runtime.replay(log)[0].difference is None


@pytest.mark.parametrize(
    "words", [f"x{KEY}", "--api-key abcdef123456789", "TOKEN=abcdef123456789", "sk-abcd"]
)
def test_a_command_that_holds_one_is_refused(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f"A_TOKEN={KEY}\n")
    with pytest.raises(InputError, match="has a key in its command"):
        runtime.run("which_trail", "log.db", agent_command=f"true {words}", episodes=1, sandbox="none")
