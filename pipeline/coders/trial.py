"""Tries a ministry's coder for setup and doctor: in the sandbox, through the proxy, on one short prompt."""

import asyncio
from contextlib import suppress
from threading import Event

from config.roles import AgentId
from config.settings import Settings
from pipeline.coders import CoderError
from pipeline.coders.process import Placement
from pipeline.coders.program import program_for
from pipeline.coders.proxy import Proxy
from pipeline.coders.session import START_S, ModelFailed, connected
from pipeline.coders.updates import Updates
from pipeline.model.client import PING_S
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import ModelRequest, Usage
from pipeline.workspace.folders import private_folder, sandbox_dir

PROMPT = "Reply with the word OK. Use no tool."
MOST_CALLS = 5
TRIAL_S = 120


class _Allowance:
    """A trial needs no store, so its calls are counted here and not in the ledger."""

    calls = 0

    def refusal(self) -> str | None:
        return "The trial is over." if self.calls >= MOST_CALLS else None

    def charge(self, model: str, usage: Usage, seconds: float) -> None:
        self.calls += 1


def try_coder(settings: Settings, agent: AgentId) -> bool:
    """Whether it reached its model. Raises `CoderError` if it fails, and `SandboxError` without a sandbox."""
    program = program_for(settings, agent)
    with private_folder(settings) as folder:
        (home := folder / "coder").mkdir()
        placement = Placement(program, sandbox_dir(settings, folder, Event()).view(), home)
        return asyncio.run(_one_turn(settings, agent, placement))


async def _one_turn(settings: Settings, agent: AgentId, placement: Placement) -> bool:
    endpoint = endpoint_of(settings, agent)
    silence_s = TRIAL_S if endpoint.self_hosted else PING_S
    proxy = Proxy(endpoint, ModelRequest(agent, "probe", []), _Allowance(), silence_s)
    try:
        async with connected(settings, agent, placement, proxy) as session:
            await session.open(with_tools=False)
            with suppress(TimeoutError):
                turn = session.prompt(PROMPT, Updates(), min(START_S, settings.timeout_of(agent)))
                await asyncio.wait_for(turn, TRIAL_S)
                return proxy.answered > 0
    except ModelFailed as failed:
        raise CoderError(failed.error.detail) from None
    label, time = placement.program.coder.label, endpoint.words.duration(TRIAL_S)
    raise CoderError(endpoint.words.line("coder.hung", coder=label, time=time, agent=agent))
