"""The setup wizard's questions about chat platforms: asks for their credentials, and tries them."""

import re
from copy import deepcopy
from typing import Literal

from bot.channels import registry
from bot.channels.protocol import ChannelError
from bot.cli.doctor import without_secrets
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import ConfigDraft
from config.settings import FeishuSettings

Platform = Literal["telegram", "feishu", "signal"]

FEISHU_URL = FeishuSettings().base_url
LARK_URL = "https://open.larksuite.com"
PLATFORMS: dict[str, Platform] = {
    "telegram": "telegram",
    "feishu": "feishu",
    "lark": "feishu",
    "signal": "signal",
}


def choose_channels(dialogue: Dialogue, draft: ConfigDraft) -> list[str]:
    settings = draft.settings
    on_lark = settings.feishu.base_url == LARK_URL
    present = ["lark" if name == "feishu" and on_lark else name for name in settings.channels()]
    labels = {name: dialogue.words.line(f"setup.channel.{name}") for name in (*PLATFORMS, "terminal")}
    chosen = dialogue.choose_some("setup.channels", labels, present or ["telegram"], most=len(labels))
    return [name for name in chosen if name in PLATFORMS]


def connect(dialogue: Dialogue, draft: ConfigDraft, name: str) -> ConfigDraft:
    """The draft with this channel set up, or as it was if the person skips it."""
    trial, platform = deepcopy(draft), PLATFORMS[name]
    label = dialogue.words.line(f"doctor.channel.{name}")
    print()
    dialogue.tell(f"setup.how.{platform}")
    while _ask(dialogue, trial, name):
        dialogue.tell("setup.trying", what=label)
        try:
            dialogue.tell("setup.connected", who=registry.check(trial.settings, platform))
        except ChannelError as error:
            fault = without_secrets(trial.settings, dialogue.words.translate(error))
            choice = dialogue.after_fault(fault, skippable=True)
            if choice == "retry":
                continue
            if choice == "skip":
                break
        return trial
    dialogue.tell("setup.skipped", what=label)
    return draft


def _ask(dialogue: Dialogue, draft: ConfigDraft, name: str) -> bool:
    """False if the person gave no credentials."""
    settings = draft.settings
    if name == "telegram":
        if token := dialogue.secret("setup.token", known=settings.telegram.token is not None):
            draft.set("telegram", "token", to=token)
    elif name == "signal":
        if not (number := dialogue.ask("setup.number", settings.signal.number or "")):
            return False
        draft.set("signal", "number", to=re.sub(r"[\s().-]", "", number))
        draft.set("signal", "base_url", to=dialogue.url("setup.bridge", settings.signal.base_url))
    else:
        known = settings.feishu.app_secret is not None
        app_id = dialogue.ask("setup.app_id", settings.feishu.app_id or "")
        secret = dialogue.secret("setup.app_secret", known=known) if app_id else ""
        if not (secret or known):
            return False
        draft.set("feishu", "app_id", to=app_id)
        if secret:
            draft.set("feishu", "app_secret", to=secret)
        if settings.feishu.base_url in (FEISHU_URL, LARK_URL):
            draft.set("feishu", "base_url", to=LARK_URL if name == "lark" else None)
    return PLATFORMS[name] in draft.settings.channels()
