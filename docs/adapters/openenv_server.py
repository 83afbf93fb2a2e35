"""A serve stream as an OpenEnv server: `uvicorn openenv_server:app --host 127.0.0.1`.

OpenEnv needs an older `mcp` than driftlab's `mcp` extra does, so give it a virtual environment of its own.
This was tried on OpenEnv 0.10, for one stream with a scripted policy.
"""

from openenv.core.env_server import Action, Environment, Observation, State, create_app

from driftlab.runtime import Session


class Reply(Action):
    message: dict


class Context(Observation):
    messages: list[dict] = []
    tools: list[dict] = []


class Drift(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, **options):
        self.session = Session("parcel_seasons", seed=seed or 0, method="history")
        self.session.open()
        return Context(messages=self.session.messages, tools=self.session.tools)

    def step(self, action, timeout_s=None, **options):
        transition = self.session.step(action.message)
        if transition.done and not self.session.open():
            return Context(reward=transition.reward, done=True)
        return Context(messages=self.session.messages, tools=self.session.tools, reward=transition.reward)

    @property
    def state(self):
        return State()


app = create_app(Drift, Reply, Context, max_concurrent_envs=8)
