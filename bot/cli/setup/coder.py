"""The part of setup that offers the installed coding agents as gongbu, and tries the one that is chosen."""

import shutil

from bot.cli.doctor import without_secrets
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import ConfigDraft
from pipeline.coders import CoderError
from pipeline.coders.catalog import KNOWN, coder_named
from pipeline.coders.program import is_installed
from pipeline.sandbox.protocol import SandboxError

BUILT_IN = "built-in"


def choose_coder(dialogue: Dialogue, draft: ConfigDraft) -> None:
    """Asks nothing if there is nothing to choose from."""
    settings = draft.settings
    current = settings.coder_of("gongbu")
    coders = [coder_named(settings, name) for name in dict.fromkeys([*KNOWN, *settings.coders])]
    offered = {coder.name: coder.label for coder in coders if coder.name == current or is_installed(coder)}
    for coder in coders:
        if coder.adapts and not is_installed(coder) and shutil.which(coder.adapts):
            dialogue.tell("setup.coder_needs_adapter", coder=coder.label, package=coder.package)
    options = {BUILT_IN: dialogue.words.line("setup.built_in"), **offered}
    while offered:
        chosen = dialogue.choose("setup.coder", options, current or BUILT_IN)
        draft.set("agents", "gongbu", "coder", to=None if chosen == BUILT_IN else chosen)
        if chosen == BUILT_IN or _is_settled(dialogue, draft, options[chosen]):
            return
        current = None


def _is_settled(dialogue: Dialogue, draft: ConfigDraft, label: str) -> bool:
    """Whether it works, or is to be kept all the same."""
    from pipeline.coders.trial import try_coder

    dialogue.tell("setup.trying", what=label)
    try:
        try_coder(draft.settings, "gongbu")
    except (CoderError, SandboxError) as error:
        fault = without_secrets(draft.settings, dialogue.words.translate(error))
        return dialogue.after_fault(fault, skippable=False) == "keep"
    dialogue.tell("setup.coder_works", coder=label)
    return True
