"""The setup wizard's questions about the model: asks for a provider and a key, and tries a call."""

import re

from bot.cli.doctor import distinct_agents
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import ConfigDraft
from config.loading import Provider, providers
from config.settings import Settings
from pipeline.model.client import ping
from pipeline.model.endpoint import endpoint_of
from pipeline.model.prices import is_priced
from pipeline.model.protocol import ModelError

ANTHROPIC = "anthropic"
OTHER = "other"


def choose_provider(dialogue: Dialogue, draft: ConfigDraft) -> None:
    presets, before = providers(), draft.settings
    labels = {name: each.label for name, each in presets.items()} | {
        OTHER: dialogue.words.line("setup.other")
    }
    present = _preset_at(_address(before)) or (OTHER if before.model.name else ANTHROPIC)
    name = dialogue.choose("setup.provider", labels, present)
    if name != OTHER:
        _adopt(dialogue, draft, presets[name], changed=name != present)
    while True:
        if name == OTHER:
            _ask_server(dialogue, draft)
        # One provider's key is never offered to another.
        known = before.model.api_key is not None and _address(draft.settings) == _address(before)
        _ask_key(dialogue, draft, known=known, optional=name == OTHER)
        failure = _try(dialogue, draft, either_header=name == OTHER)
        if failure is None or dialogue.after_fault(failure.detail, skippable=False) == "keep":
            break
        before = draft.settings
    settings = draft.settings
    if not is_priced(endpoint := endpoint_of(settings, "zhongshu")):
        dialogue.tell("doctor.unpriced", model=endpoint.model)


def _address(settings: Settings) -> str:
    return (settings.model.base_url or providers()[ANTHROPIC].base_url).rstrip("/")


def _preset_at(address: str) -> str | None:
    return next((name for name, each in providers().items() if each.base_url == address), None)


def _adopt(dialogue: Dialogue, draft: ConfigDraft, preset: Provider, *, changed: bool) -> None:
    address = _address(draft.settings)
    # An address that is no preset's is the owner's own proxy, which may well lead to this provider.
    keep = _preset_at(address) is None
    if keep and changed:
        options = {"keep": address, "preset": preset.base_url}
        keep = dialogue.choose("setup.which_address", options, "keep") == "keep"
    elif keep:
        dialogue.tell("setup.own_address", address=address)
    if not keep and address != preset.base_url:
        draft.set("model", "base_url", to=preset.base_url)
    if changed or (preset.model and not draft.settings.model.name):
        draft.set("model", "name", to=preset.model)
        draft.set(
            "model", "key_header", to=None if preset.key_header == "authorization" else preset.key_header
        )
        _set_triage_model(draft, preset.triage_model)
        for model, price in preset.prices.items():
            if not draft.get("prices", model):
                draft.set("prices", model, to=price.model_dump(exclude_none=True))


def _set_triage_model(draft: ConfigDraft, model: str | None) -> None:
    """Replaces an earlier preset's choice, but not the owner's own."""
    if draft.get("agents", "taizi", "model") in (None, *(each.triage_model for each in providers().values())):
        draft.set("agents", "taizi", "model", to=model)


def _ask_server(dialogue: Dialogue, draft: ConfigDraft) -> None:
    model = draft.settings.model
    # The SDK adds /v1/messages itself.
    address = re.sub(
        r"(/v1(/messages)?)?/*$", "", dialogue.url("setup.base_url", model.base_url or ""), count=1
    )
    moved = address != _address(draft.settings)
    if moved:
        draft.set("model", "base_url", to=address)
        _set_triage_model(draft, None)
    draft.set("model", "name", to=dialogue.ask("setup.model_name", "" if moved else model.name or "") or None)


def _ask_key(dialogue: Dialogue, draft: ConfigDraft, *, known: bool, optional: bool) -> None:
    while not (key := dialogue.secret("setup.key", known=known)) and not (known or optional):
        dialogue.tell("setup.key_needed")
    if key or not known:
        # A local server takes any key, and this keeps ANTHROPIC_API_KEY from being sent to it.
        draft.set("model", "api_key", to=key or "none")


def _try(dialogue: Dialogue, draft: ConfigDraft, *, either_header: bool) -> ModelError | None:
    settings = draft.settings
    for agent in distinct_agents(settings):
        dialogue.tell("setup.trying", what=settings.model_of(agent))
        failure = ping(draft.settings, agent)
        if failure and failure.kind == "credentials" and either_header:
            header = "x-api-key" if settings.model.key_header == "authorization" else "authorization"
            model = settings.model.model_copy(update={"key_header": header})
            if ping(settings.model_copy(update={"model": model}), agent) is None:
                draft.set("model", "key_header", to=header)
                continue
        if failure:
            return failure
    dialogue.tell("setup.model_works")
    return None
