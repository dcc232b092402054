import pytest
import tomlkit

from bot.cli.doctor import coder_findings
from bot.cli.setup import setup
from config.loading import SettingsError, load_settings, settings_from
from config.words import words_for
from tests.support.coders import needs_bubblewrap, scripted

ENTER = ""


@needs_bubblewrap
def test_setup_offers_what_is_installed_and_doctor_tries_it(
    config, model, answer, programs, tmp_path, capsys
):
    command = scripted(tmp_path, "say(model()[1])")["coders"]["scripted"]
    config.parent.mkdir()
    config.write_text(tomlkit.dumps({"coders": {"scripted": command}}))
    programs("claude", "#!/bin/sh\n")
    programs("opencode", "#!/bin/sh\necho 'Not set up' >&2; exit 3\n")
    answer(ENTER, ENTER, model.key, ENTER, "terminal", "OpenCode", "retry", "scripted")
    assert setup() == 0
    output = capsys.readouterr().out
    assert "npm install -g @agentclientprotocol/claude-agent-acp" in output and "Kimi Code" not in output
    assert "exited with code 3" in output and "✓ scripted works." in output
    [finding] = coder_findings(load_settings(), words_for("en"))
    assert finding.level == "ok" and "scripted starts in the sandbox" in finding.text


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"agents": {"gongbu": {"coder": "opencod"}}}, "Did you mean opencode"),
        ({"agents": {"menxia": {"coder": "codex"}}}, "Only a ministry"),
        ({"coders": {"mine": {"read_only": ["/opt"]}}}, "coders.mine.command is missing"),
        ({"coders": {"mine": {"command": "a", "env": {"HOME": "/"}}}}, "sets HOME itself"),
    ],
)
def test_a_wrong_setting_is_named(config, written, said):
    with pytest.raises(SettingsError, match=said):
        settings_from(written)


@pytest.mark.parametrize("typed", ["claude-code", " Claude Code ", "claude_code", "claude"])
def test_a_name_is_taken_as_people_type_it(config, typed):
    assert settings_from({"agents": {"gongbu": {"coder": typed}}}).coder_of("gongbu") == "claude-code"
