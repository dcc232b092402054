"""The table of known coding agents: how each is installed, started and pointed at the proxy."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import tomlkit

from config.settings import CODERS, Settings
from pipeline.coders import inside
from pipeline.coders.inside import DUMMY_KEY, PROXY_URL
from pipeline.model import client, prices
from pipeline.model.endpoint import Endpoint, is_claude
from pipeline.sandbox.python import INTERPRETER

INSIDE = [str(INTERPRETER), "-I", "-S", str(Path(inside.__file__).resolve())]
MCP_NAME, MCP_ARGUMENTS = "sansheng", [*INSIDE[1:], "tools"]
OPENAI_URL = f"{PROXY_URL}/v1"
# The court's tools can run a whole test suite, and the court limits their time itself.
TOOL_TIMEOUT_S = 3600
EVERY_FORMAT = ("anthropic", "openai-chat", "openai-responses")
AI_SDKS = {
    "anthropic": "@ai-sdk/anthropic",
    "openai-chat": "@ai-sdk/openai-compatible",
    "openai-responses": "@ai-sdk/openai",
}
KIMI_TYPES = {"anthropic": "anthropic", "openai-chat": "openai", "openai-responses": "openai_responses"}


@dataclass(frozen=True)
class Setup:
    """What an agent needs besides the usual base-URL and key variables."""

    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Text by path in its home."""


@dataclass(frozen=True)
class Coder:
    name: str
    command: list[str]
    package: str = ""
    """On npm, in the version that was tried."""
    adapts: str = ""
    """The program for which `command` is only an adapter."""
    node: tuple[int, ...] = ()
    """The oldest Node that runs it."""
    formats: tuple[str, ...] = EVERY_FORMAT
    mode: str = ""
    """The ACP session mode to ask for."""
    setup: Callable[[Endpoint, str], Setup] = lambda endpoint, home: Setup()
    read_only: list[str] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return CODERS.get(self.name, self.name)

    def prepare(self, endpoint: Endpoint, home: str) -> Setup:
        """All that points it at the proxy. Nothing in it is secret."""
        own, env = self.setup(endpoint, home), dict(self.env)
        for name, value in {"url": PROXY_URL, "key": DUMMY_KEY, "model": endpoint.model}.items():
            env = {variable: text.replace(f"{{{name}}}", value) for variable, text in env.items()}
        usual = {
            "ANTHROPIC_BASE_URL": PROXY_URL,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "ANTHROPIC_MODEL": endpoint.model,
            "OPENAI_BASE_URL": OPENAI_URL,
            "OPENAI_API_BASE": OPENAI_URL,
            "OPENAI_API_KEY": DUMMY_KEY,
            "OPENAI_MODEL": endpoint.model,
        }
        return Setup({**usual, **own.env, **env}, own.files)


def _claude_code(endpoint: Endpoint, home: str) -> Setup:
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "MCP_TOOL_TIMEOUT": str(TOOL_TIMEOUT_S * 1000)}
    # The briefing names the court's tools, so they must not be hidden behind a search.
    env["ENABLE_TOOL_SEARCH"] = "false"
    # Without them it keeps no plan that the progress message could show.
    env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    if not is_claude(endpoint.model):
        # Its helpers would otherwise ask another provider for Anthropic's models.
        env |= {f"ANTHROPIC_DEFAULT_{size}_MODEL": endpoint.model for size in ("HAIKU", "SONNET", "OPUS")}
    if endpoint.max_tokens or not is_claude(endpoint.model):
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(client.output_limit(endpoint))
    # The first two need the network, nobody answers the third, and work in another tree would be lost.
    settings = {"permissions": {"deny": ["WebSearch", "WebFetch", "AskUserQuestion", "EnterWorktree"]}}
    return Setup(env, {".claude/settings.json": json.dumps(settings)})


def _codex(endpoint: Endpoint, home: str) -> Setup:
    provider = {"name": "Sansheng", "base_url": OPENAI_URL, "env_key": "OPENAI_API_KEY"}
    config = {
        "model": endpoint.model,
        "model_provider": "sansheng",
        "web_search": "disabled",
        "tools": {"update_plan": {"enabled": True}},
        # A login shell would set PATH anew, and lose the sandbox's Python and the project's toolchain.
        "allow_login_shell": False,
        "model_providers": {"sansheng": provider | {"wire_api": "responses"}},
        # ACP has no way to give a server's timeout. The adapter prefers this entry to the session's.
        "mcp_servers": {
            MCP_NAME: {"command": INSIDE[0], "args": MCP_ARGUMENTS, "tool_timeout_sec": TOOL_TIMEOUT_S}
        },
    }
    # Its own sandbox cannot start inside ours.
    return Setup({"INITIAL_AGENT_MODE": "agent-full-access"}, {".codex/config.toml": tomlkit.dumps(config)})


def _opencode(endpoint: Endpoint, home: str) -> Setup:
    limit = {"context": prices.window(endpoint), "output": client.output_limit(endpoint)}
    provider = {
        "npm": AI_SDKS[endpoint.api],
        "options": {"baseURL": OPENAI_URL, "apiKey": DUMMY_KEY},
        "models": {endpoint.model: {"limit": limit}},
    }
    config = {
        "provider": {"sansheng": provider},
        "enabled_providers": ["sansheng"],
        "model": f"sansheng/{endpoint.model}",
        "permission": {"webfetch": "deny", "websearch": "deny"},
        "snapshot": False,
        "experimental": {"mcp_timeout": TOOL_TIMEOUT_S * 1000},
    }
    env = {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        # Its conversations must not lie in ~/.local, which a project's setup may bring along.
        "OPENCODE_DB": f"{home}/opencode.db",
    }
    return Setup(env)


def _kimi(endpoint: Endpoint, home: str) -> Setup:
    env = {
        "KIMI_MODEL_NAME": endpoint.model,
        "KIMI_MODEL_BASE_URL": PROXY_URL if endpoint.api == "anthropic" else OPENAI_URL,
        "KIMI_MODEL_API_KEY": DUMMY_KEY,
        "KIMI_MODEL_PROVIDER_TYPE": KIMI_TYPES[endpoint.api],
        "KIMI_MODEL_MAX_CONTEXT_SIZE": str(prices.window(endpoint)),
        "KIMI_MODEL_MAX_COMPLETION_TOKENS": str(client.output_limit(endpoint)),
        "KIMI_MCP_TOOL_TIMEOUT_MS": str(TOOL_TIMEOUT_S * 1000),
        "KIMI_DISABLE_TELEMETRY": "1",
        "KIMI_CODE_NO_AUTO_UPDATE": "1",
    }
    return Setup(env)


KNOWN = {
    coder.name: coder
    for coder in (
        Coder(
            "claude-code",
            ["claude-agent-acp"],
            "@agentclientprotocol/claude-agent-acp@0.101.0",
            adapts="claude",
            node=(22,),
            formats=("anthropic",),
            # The mode that it starts in asks Anthropic's own server about each command.
            mode="default",
            setup=_claude_code,
        ),
        Coder(
            "codex",
            ["codex-acp"],
            "@agentclientprotocol/codex-acp@2.13.0",
            adapts="codex",
            formats=("openai-responses",),
            setup=_codex,
        ),
        Coder("opencode", ["opencode", "acp"], "opencode-ai@1.19.5", setup=_opencode),
        Coder("kimi", ["kimi", "acp"], "@moonshot-ai/kimi-code@2.1.0", node=(22, 19), setup=_kimi),
    )
}


def coder_named(settings: Settings, name: str) -> Coder:
    """A `[coders]` section with a known agent's name changes only what it sets."""
    known, own = KNOWN.get(name) or Coder(name, []), settings.coders.get(name)
    if own is None:
        return known
    return replace(known, command=own.command or known.command, read_only=own.read_only, env=own.env)
