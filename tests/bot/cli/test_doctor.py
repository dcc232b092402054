import pytest

from bot.cli.doctor import MARKS, doctor, model_findings, settings_findings
from config.words import words_for
from storage import preferences
from storage.records.owner import Preferences
from tests.fakes.anthropic import call, error, say
from tests.support.model_steps import changed
from tests.support.repos import make_repo


@pytest.fixture
def home(config, model, telegram, settings, redis_url, monkeypatch):
    monkeypatch.setenv("SANSHENG_REDIS__URL", redis_url)
    config.parent.mkdir()
    config.write_text(f'model.api_key = "{model.key}"\ntelegram.token = "{telegram.token}"\n')
    return config.parent


def marked(capsys, mark):
    lines = capsys.readouterr().out.splitlines()
    return dict(line[2:].split(": ", 1) for line in lines if line.startswith(mark))


def test_a_sound_installation_passes_with_the_models_chosen_in_the_chat(home, store, model, capsys):
    store.transact(lambda tx: preferences.save(tx, Preferences(models={"menxia": "claude-opus-5-6"})))
    assert doctor() == 0
    parts = {"Settings", "Store", "Model", "Channels", "Sandbox", "Git", "Projects", "Prompts", "Templates"}
    assert marked(capsys, "✓").keys() == parts | {"Skills", "MCP"}
    assert len({each.body["model"] for each in model.requests}) == 3


def agent(request):
    """As a small model writes it: with a thought, and its call as text."""
    if request.results:
        return call("submit_work", summary=request.results[0])
    return say("<think>Read it.</think>[read_file(path='code.txt')]")


@pytest.mark.parametrize(
    ("script", "mark", "said"),
    [
        (agent, "✓", "can serve as an agent"),
        (lambda _: say("Sure, the number is 42."), "!", "cannot serve as an agent"),
        (lambda _: call("submit_work", summary="42"), "!", "cannot serve as an agent"),
        (lambda _: error(400, "gemma does not support tools"), "✗", "cannot call tools"),
        (lambda request: agent(request).using(min(request.size // 4, 4096)), "✗", "only 4,096 tokens"),
    ],
)
def test_each_model_does_a_short_tool_loop(settings, model, script, mark, said):
    model.script = script
    findings = model_findings(changed(settings, model=model.settings | {"name": "gemma"}), words_for("en"))
    assert any(MARKS[each.level] == mark and said in each.text for each in findings)


def test_the_second_provider_is_tried_too(settings, model):
    second = model.settings | {"name": "spare", "api_key": "wrong"}
    findings = model_findings(changed(settings, model=model.settings, fallback=second), words_for("en"))
    [fault] = [each.text for each in findings if each.level == "fault"]
    assert "fallback.api_key" in fault


def test_every_fault_is_named_in_one_run(home, config, monkeypatch, capsys):
    config.write_text(
        'model.api_key = "sk-wrong-key"\ntelegram.token = "1:wrong"\nprojects.shop.repo = "gone"\n'
    )
    for name in ("templates/bad.toml", "prompts/menxai.md"):
        (home / name).parent.mkdir()
        (home / name).write_text("nonsense")
    monkeypatch.setenv("SANSHENG_REDIS__URL", f"unix://{home.parent}/no-socket")
    assert doctor() == 1
    cures = {
        "Store": "[redis] url",
        "Model": "model.api_key",
        "Channels": "token",
        "Projects": "gone",
        "Prompts": "menxia.md",
        "Templates": "bad.toml",
    }
    faults = marked(capsys, "✗")
    assert faults.keys() == cures.keys()
    assert all(cure in faults[part] for part, cure in cures.items())


def test_a_missing_git_is_a_fault(home, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(home))
    assert doctor() == 1
    assert "Install it" in marked(capsys, "✗")["Git"]


def test_a_mistyped_setting_gets_the_nearest_one(home, config, capsys):
    config.write_text("budget.daly_usd = 3\n")
    assert doctor() == 1
    assert "budget.daily_usd" in marked(capsys, "✗")["Settings"]


def test_a_projects_commands_are_tried(home, config, tmp_path, capsys):
    repo = make_repo(tmp_path / "shop", {"Makefile": "test:\n\ttrue\n"})
    projects = {"found": "", "typo": 'test = "mkae test"', "broken": 'setup = "echo no such package; false"'}
    sections = "".join(f'[projects.{name}]\nrepo = "{repo}"\n{line}\n' for name, line in projects.items())
    config.write_text(f'{config.read_text()}sandbox.mode = "none"\n{sections}')
    assert doctor() == 1
    report = capsys.readouterr().out
    assert "✓ Projects: found uses make.\n    Tests: make test (it passes)" in report
    assert "✗ Projects: The tests of typo cannot start: mkae is not installed" in report
    assert "✗ Projects: broken cannot be set up: no such package" in report


@pytest.mark.parametrize(("language", "said"), [("en", "anna is a username"), ("zh", "anna 是用户名")])
def test_a_username_among_the_emperors_is_a_fault(settings, language, said):
    listed, words = (
        changed(settings, telegram={"token": "1:a", "emperors": ["4242", "anna"]}),
        words_for(language),
    )
    [fault] = [each.text for each in settings_findings(listed, words) if each.level == "fault"]
    assert said in words.translate(fault)


def test_a_note_is_no_fault_but_the_last_line_points_to_it(home, model, capsys):
    model.script = lambda _: say("Sure, the number is 42.")
    assert doctor() == 0
    assert capsys.readouterr().out.endswith('No faults, but read the lines marked "!".\n')
