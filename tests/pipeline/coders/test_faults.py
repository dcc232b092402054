"""Each way in which an agent cannot work gives the cause and the cure."""

import pytest

from pipeline.coders import CoderError
from pipeline.coders.program import program_for
from pipeline.coders.trial import try_coder
from tests.fakes.anthropic import FakeAnthropic, error, in_order
from tests.support.coders import needs_bubblewrap, own_path, scripted
from tests.support.model_steps import changed

pytestmark = needs_bubblewrap


@pytest.fixture
def programs(tmp_path, monkeypatch):
    return own_path(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("sys.exit('No module named x')\n# prompt\n", "exited with code 1(.|\n)*No module named x"),
        ("sys.exit(0)", "exited with code 0 before it had finished"),
        ("print('Welcome!', flush=True); sys.stdin.read()", "broke the Agent Client Protocol.*\nWelcome!"),
        ("state['version'] = 2\n# prompt\n", "protocolVersion 2"),
        ("stop = 7", "broke the Agent Client Protocol.*\nstopReason"),
        ("while True: sys.stdout.write('x' * 100_000)", "flooded"),
        ("while True: sys.stderr.write('x' * 100_000)", "flooded"),
        ("while True: say('again')", "flooded"),
        ("raise ValueError('Please log in')", "answered with an error.*\n.*Please log in"),
        ("model(path='/v1/responses')", "needs the openai-responses format.* set to anthropic"),
        ("model()", "rejected the request .400.: Unknown field"),
        ("say(model()[1])", "rejected the request .400.: Unknown field"),
        ("model(); raise ValueError", "rejected the request .400.: Unknown field"),
    ],
)
def test_a_fault_is_named(settings, tmp_path, monkeypatch, script, said):
    monkeypatch.setattr("pipeline.coders.process.FLOOD_MESSAGES", 200)
    with FakeAnthropic(in_order(error(400, "Unknown field"))) as model:
        settings = changed(settings, model=model.settings, **scripted(tmp_path, script))
        with pytest.raises(CoderError, match=said):
            try_coder(settings, "gongbu")


def test_an_agent_that_hangs_is_ended(settings, tmp_path):
    settings = changed(settings, **scripted(tmp_path, "sys.stdin.read()"))
    settings = changed(settings, agents={"gongbu": {"coder": "scripted", "timeout_s": 0.5}})
    with pytest.raises(CoderError, match=r"hung.*agents\.gongbu\.timeout_s"):
        try_coder(settings, "gongbu")


@pytest.mark.parametrize(
    ("coder", "sections", "said"),
    [
        ("opencode", {}, "OpenCode is not installed.*npm install -g opencode-ai"),
        (
            "mine",
            {"coders": {"mine": {"command": "no-such acp"}}},
            "no-such was not found.*coders.mine.command",
        ),
        ("codex", {"coders": {"codex": {"read_only": ["/no/such"]}}}, "/no/such does not exist"),
        ("Claude Code", {}, "needs Node 22 or later, and this host has v20.1.0"),
        ("codex", {}, "Codex needs the openai-responses format"),
        ("codex", {"sandbox": {"mode": "none"}}, "only inside bubblewrap.*sandbox.mode"),
        ("codex", {"model": {"api_key": "sk-ant-oat01-dummy"}}, "subscription's token"),
    ],
)
def test_an_agent_that_cannot_work_here_is_not_started(settings, programs, coder, sections, said):
    programs("node", "#!/bin/sh\necho v20.1.0\n")
    for name in ("claude-agent-acp", "codex-acp"):
        programs(name, "#!/usr/bin/env node\n")
    with pytest.raises(CoderError, match=said):
        program_for(changed(settings, agents={"gongbu": {"coder": coder}}, **sections), "gongbu")


def test_without_bubblewrap_it_is_refused(settings, programs):
    (programs("node", "").parent / "bwrap").unlink()
    settings = changed(settings, agents={"gongbu": {"coder": "kimi"}}, sandbox={"mode": "ask"})
    with pytest.raises(CoderError, match=r"only inside bubblewrap.*bwrap is not installed"):
        program_for(settings, "gongbu")
