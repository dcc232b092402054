"""The setup wizard's questions about the model: asks for a provider and a key, and tries a call."""

import re

from bot.cli.doctor import distinct_agents
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import ConfigDraft
from config.loading import Provider, providers
from config.roles import AgentId
from config.settings import Settings
from pipeline.model import discovery
from pipeline.model.client import ping
from pipeline.model.discovery import Access
from pipeline.model.endpoint import ANTHROPIC_URL, OPENAI_URL, endpoint_of, server_of
from pipeline.model.errors import WORKSPACE_HEADER
from pipeline.model.prices import is_priced
from pipeline.model.protocol import ModelError

ANTHROPIC = "anthropic"
OTHER = "other"
# Scripts answer by number, so these keep their places. Every later preset comes after them.
FIRST_CHOICES = (ANTHROPIC, "deepseek", "kimi", "kimi-cn", "glm", "glm-cn", "minimax", "minimax-cn", OTHER)
# What was true of one server, and must not follow the owner to the next.
SERVER_SETTINGS = ("headers", "context_tokens", "max_tokens", "images")
SMALLEST_WINDOW = 1024


def choose_provider(dialogue: Dialogue, draft: ConfigDraft) -> None:
    presets, before = providers(), draft.settings
    labels = {name: each.label for name, each in presets.items()} | {
        OTHER: dialogue.words.line("setup.other")
    }
    menu = {name: labels[name] for name in (*FIRST_CHOICES, *presets)}
    present = _preset_in_use(before) or (OTHER if before.model.name else ANTHROPIC)
    name = dialogue.choose("setup.provider", menu, present)
    preset = presets.get(name)
    hosted = preset is not None and not preset.local
    ways = _adopt(dialogue, draft, presets[name], changed=name != present) if hosted else []
    while True:
        if not hosted:
            ways = _ask_server(dialogue, draft, preset)
        # One provider's key is never offered to another.
        now = draft.settings
        known = bool(before.model.api_key and now.model.api_key) and _is_at(before, _address(now))
        _ask_key(dialogue, draft, known=known, optional=not hosted)
        failure = _try(dialogue, draft, ways)
        if failure is None:
            break
        if dialogue.after_fault(dialogue.words.translate(failure.detail), skippable=False) == "keep":
            break
        before = draft.settings
    if not is_priced(endpoint := endpoint_of(draft.settings, "zhongshu")):
        dialogue.tell("doctor.unpriced", model=endpoint.model)


def _address(settings: Settings) -> str:
    model = settings.model
    return (model.base_url or (ANTHROPIC_URL if model.api in (None, ANTHROPIC) else OPENAI_URL)).rstrip("/")


def _is_at(settings: Settings, address: str) -> bool:
    return server_of(_address(settings)) == server_of(address)


def _preset_at(address: str) -> str | None:
    server = server_of(address)
    return next((name for name, each in providers().items() if server_of(each.base_url) == server), None)


def _preset_in_use(settings: Settings) -> str | None:
    """A later preset counts only if setup wrote its values: the address alone may come from "other"."""
    name = _preset_at(_address(settings))
    if name is None or name in FIRST_CHOICES:
        return name
    model, triage_model = settings.model, providers()[name].triage_model
    has_triage_model = triage_model and settings.agent("taizi").model == triage_model
    return name if model.api or model.context_tokens or has_triage_model else None


def _adopt(dialogue: Dialogue, draft: ConfigDraft, preset: Provider, *, changed: bool) -> list[Access]:
    """Take a hosted provider's preset. Returns the ways to try, if the format at the address is in doubt."""
    address = _address(draft.settings)
    # An address that is no preset's is the owner's own proxy, which may well lead to this provider.
    keep = _preset_in_use(draft.settings) is None and not _is_at(draft.settings, preset.base_url)
    if keep and changed:
        options = {"keep": address, "preset": preset.base_url}
        keep = dialogue.choose("setup.which_address", options, "keep") == "keep"
    elif keep:
        dialogue.tell("setup.own_address", address=address)
    if not keep and not _is_at(draft.settings, preset.base_url):
        _leave_server(draft)
        _use(draft, Access(preset.api, preset.base_url, preset.key_header))
    if changed or (preset.model and not draft.settings.model.name):
        draft.set("model", "name", to=preset.model)
        _set_key_header(draft, preset.key_header)
        _set_triage_model(draft, preset.triage_model)
        for model, price in preset.prices.items():
            if not draft.get("prices", model):
                draft.set("prices", model, to=price.model_dump(exclude_none=True))
    if not keep or preset.api == (draft.settings.model.api or ANTHROPIC):
        return []
    ways = discovery.candidates(address, preset.model or "", preset.api)
    _use(draft, ways[0])
    return ways


def _leave_server(draft: ConfigDraft) -> None:
    for name in SERVER_SETTINGS:
        draft.set("model", name, to=None)


def _use(draft: ConfigDraft, way: Access) -> None:
    draft.set("model", "base_url", to=way.base_url)
    draft.set("model", "api", to=None if way.api == ANTHROPIC else way.api)
    _set_key_header(draft, way.key_header)


def _set_key_header(draft: ConfigDraft, header: str) -> None:
    draft.set("model", "key_header", to=None if header == "authorization" else header)


def _set_triage_model(draft: ConfigDraft, model: str | None) -> None:
    """Replaces an earlier preset's choice, but not the owner's own."""
    if draft.get("agents", "taizi", "model") in (None, *(each.triage_model for each in providers().values())):
        draft.set("agents", "taizi", "model", to=model)


def _ask_server(dialogue: Dialogue, draft: ConfigDraft, preset: Provider | None) -> list[Access]:
    """Ask about a local server, or one that has no preset. Returns the ways to try."""
    before = draft.settings
    usual = before.model.base_url or ""
    if preset and not (usual and _preset_at(usual) is None and endpoint_of(before, "zhongshu").self_hosted):
        usual = preset.base_url
    address = dialogue.url("setup.base_url", usual)
    moved = not _is_at(before, address)
    if moved:
        _leave_server(draft)
        _set_triage_model(draft, None)
    question, old = "setup.local_model" if preset else "setup.model_name", "" if moved else before.model.name
    while not (model := dialogue.ask(question, old or "")) and preset:
        dialogue.tell("setup.model_needed")
    draft.set("model", "name", to=model or None)
    if preset:
        _ask_window(dialogue, draft, draft.settings.model.context_tokens or preset.context_tokens)
    likely = (None if moved else before.model.api) or (preset.api if preset else None)
    ways = discovery.candidates(address, model, likely)
    if moved or address != before.model.base_url:
        _use(draft, ways[0])
    return ways


def _ask_window(dialogue: Dialogue, draft: ConfigDraft, usual: int | None) -> None:
    dialogue.tell("setup.window_help")
    while True:
        typed = re.sub(r"[\s,_]", "", dialogue.ask("setup.window", str(usual or "")).lower())
        size = re.fullmatch(r"(\d{1,8})(k?)", typed)
        if size and (tokens := int(size[1]) * (1024 if size[2] else 1)) >= SMALLEST_WINDOW:
            return draft.set("model", "context_tokens", to=tokens)
        dialogue.tell("setup.bad_window")


def _ask_key(dialogue: Dialogue, draft: ConfigDraft, *, known: bool, optional: bool) -> None:
    while not (key := dialogue.secret("setup.key", known=known)) and not (known or optional):
        dialogue.tell("setup.key_needed")
    if key or not known:
        # A local server takes any key, and this keeps ANTHROPIC_API_KEY from being sent to it.
        draft.set("model", "api_key", to=key or "none")


def _try(dialogue: Dialogue, draft: ConfigDraft, ways: list[Access]) -> ModelError | None:
    for agent in distinct_agents(draft.settings):
        dialogue.tell("setup.trying", what=draft.settings.model_of(agent))
        failure = ping(draft.settings, agent)
        if failure and endpoint_of(draft.settings, agent).section == "model":
            failure = _mend(dialogue, draft, agent, failure, ways)
        if failure:
            return failure
    dialogue.tell("setup.model_works")
    return None


def _mend(
    dialogue: Dialogue, draft: ConfigDraft, agent: AgentId, failure: ModelError, ways: list[Access]
) -> ModelError | None:
    """Cure what setup can: a missing workspace, or the wrong format or key header. Returns what is left."""
    if failure.cause == "workspace":
        workspace = dialogue.ask("setup.workspace")
        if dialogue.leave_for_fault(workspace) or not re.fullmatch(r"[\w-]+", workspace, re.ASCII):
            return failure
        draft.set("model", "headers", WORKSPACE_HEADER, to=workspace)
        return ping(draft.settings, agent)
    if not ways or failure.cause == "unreachable" or failure.kind == "timeout":
        return failure
    key = draft.settings.model.api_key
    way, left = discovery.find(draft.settings, agent, ways)
    _use(draft, way)
    if key and not draft.settings.model.api_key:
        # It came from ANTHROPIC_API_KEY, which only Anthropic's format reads.
        draft.set("model", "api_key", to=key.get_secret_value())
    if left is None:
        dialogue.tell("setup.found_format", api=way.api, address=way.base_url)
    return left
