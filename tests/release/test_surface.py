"""What the release offered to people and scripts is still there. Only a loss fails; additions are free.

The fields of the `--json` outputs are held, with their values, by test_stored_data.py.
"""

import json
import os
import re
from http.cookiejar import CookieJar
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
import tomlkit
from jinja2 import Environment, nodes
from pydantic import SecretStr

from config.loading import load_settings
from tests.release import files, tour
from tests.release.stage import DATA, is_inherited
from tests.support.process import ROOT

pytestmark = pytest.mark.xdist_group("release-surface")

RELEASED = json.loads((DATA / "surface.json").read_text(encoding="utf-8"))
PROMPTS = files.unpack(DATA / "prompts.tar.xz")
MACROS = "parts/show.md"
# Goes before a released prompt. It tells the model which variables and attributes are missing.
PROBE = """\
{% set shapes_ = SHAPES %}
{% macro probe_(value, shape, path) %}
{% if value is undefined %}
[lost {{ path }}]
{% elif shape and value is mapping %}
{% for each in value.values() %}{{ probe_(each, shape, path) }}{% endfor %}
{% elif shape and value is sequence and value is not string %}
{% for each in value %}{{ probe_(each, shape, path) }}{% endfor %}
{% elif shape and value is not none %}
{% for name, inner in shapes_.get("kind " ~ value.kind if shape == "kind" else shape, {}).items() %}
{{ probe_(value[name], inner, path ~ "." ~ name) -}}
{% endfor %}
{% endif %}
{% endmacro %}
"""


def probing(name):
    shapes = RELEASED["prompt_variables"]
    calls = [
        f'{{{{ probe_({variable}, "{shape}", "{name}: {variable}") }}}}'
        for variable, shape in shapes.get(name, {}).items()
    ]
    probe = PROBE.replace("SHAPES", f"{shapes}") if calls else ""
    return f"{probe}{''.join(calls)}[override {name}]\n".encode() + PROMPTS[name]


@pytest.fixture(scope="module")
def toured(tmp_path_factory):
    """A bot whose owner has overridden every prompt with the released one, after the tour."""
    with tour.touring(tmp_path_factory.mktemp("tour")) as stage:
        files.write(stage.bot.home / "prompts", {name: probing(name) for name in PROMPTS})
        stage.bot.start()
        tour.go(stage)
        told = "\n".join(request.system + request.text for request in stage.model.requests)
        yield SimpleNamespace(stage=stage, told=told)


def lost(part, found):
    return sorted(set(RELEASED[part]) - set(found))


def test_the_command_line_has_each_command_and_flag():
    assert lost("command_line", tour.command_line()) == []


@pytest.mark.parametrize("observe", [tour.tools, tour.headers, tour.jobs])
def test_the_model_and_the_queues_see_each_name(toured, observe):
    assert lost(observe.__name__, observe(toured.stage)) == []


def test_no_released_tool_demands_more_than_it_did(toured):
    more = tour.required_arguments(toured.stage) - set(RELEASED["required_arguments"])
    assert [path for path in more if path.rpartition(".")[0] in RELEASED["tools"]] == []


def test_each_prompt_can_be_overridden_and_gets_each_variable(toured):
    assert sorted(set(re.findall(r"\[lost (.*?)\]", toured.told))) == []
    assert [name for name in PROMPTS if name != MACROS and f"[override {name}]" not in toured.told] == []


def test_each_macro_takes_the_arguments_that_it_took():
    def macros(source):
        return {macro.name: macro for macro in Environment().parse(source.decode()).find_all(nodes.Macro)}

    today = macros((ROOT / "config/prompts" / MACROS).read_bytes())
    for name, released in macros(PROMPTS[MACROS]).items():
        arguments, taken = [each.name for each in today[name].args], [each.name for each in released.args]
        assert arguments[: len(taken)] == taken, name
        assert len(arguments) - len(today[name].defaults) <= len(taken), name


def test_each_chat_command_is_known_to_those_who_had_it(toured):
    stage, commands = toured.stage, RELEASED["chat_commands"]
    unknown = stage.reply("/help zzzz").text
    for name in commands:
        reply = stage.reply(f"/help {name}")
        assert not reply.buttons and reply.text != unknown.replace("zzzz", name), name
    listed = {name for name, command in commands.items() if command["listed"]}
    assert listed - {each["command"] for each in stage.telegram.commands} == set()
    for_guests = set(re.findall(r"/(\w+)", stage.reply("/help", stage.guest).text))
    assert {name for name in listed if commands[name]["guests"]} - for_guests == set()


def test_each_spelling_of_a_command_means_the_same(toured):
    for first, *others in RELEASED["spellings"]:
        answer = tour.answer_to(toured.stage, first)
        for spelling in others:
            assert tour.answer_to(toured.stage, spelling) == answer, spelling


def test_each_verb_of_a_command_is_told_from_nonsense(toured):
    for form, verb in RELEASED["verbs"]:
        nonsense = tour.answer_to(toured.stage, form.format("zzzz"))
        assert tour.answer_to(toured.stage, form.format(verb)) != nonsense.replace("zzzz", verb), (form, verb)


def test_the_board_serves_each_page_between_login_and_logout(toured):
    link = re.search(r"http://127\.0\.0\.1:\d+/login/[\w-]+", toured.stage.reply("/board").text)[0]
    board = link.partition("/login/")[0]
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))

    def status(url, data=None):
        try:
            with browser.open(url, data, timeout=30) as reply:
                return reply.status
        except HTTPError as error:
            return error.code

    assert (status(board), status(link), status(link, b"")) == (401, 200, 200)
    assert [page for page in RELEASED["pages"] if status(board + page) != 200] == []
    assert (status(f"{board}/logout", b""), status(board)) == (401, 401)


@pytest.mark.parametrize("kept", ["parts/", "phases/"])
def test_released_overrides_work_beside_todays_prompts(toured, kept):
    folder = toured.stage.bot.home / "prompts"
    for name in PROMPTS:
        (folder / name).unlink(missing_ok=True)
    files.write(folder, {name: text for name, text in PROMPTS.items() if name.startswith(kept)})
    tour.plain_edict(toured.stage)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives one setting's value under this config.toml and these variables."""
    for name in filter(is_inherited, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("SANSHENG_HOME", str(tmp_path))

    def read(key, written, **variables):
        (tmp_path / "config.toml").write_text(tomlkit.dumps(written), encoding="utf-8")
        with monkeypatch.context() as patch:
            for name, text in variables.items():
                patch.setenv(name, text)
            value = load_settings()
        for part in key.split("."):
            value = value[part] if isinstance(value, dict) else getattr(value, part)
        return value.get_secret_value() if isinstance(value, SecretStr) else value

    return read


def config_with(values):
    config = json.loads(json.dumps(RELEASED["minimal_settings"]))
    for key, value in values.items():
        *tables, name = key.split(".")
        table = config
        for part in tables:
            table = table.setdefault(part, {})
        table[name] = value
    return config


def test_each_setting_keeps_its_default(read):
    defaults = {key: setting["default"] for key, setting in RELEASED["settings"].items()}
    # A raised limit breaks nothing that worked.
    assert read("limits.turns", config_with({})) >= defaults.pop("limits.turns")
    assert {key: read(key, config_with({})) for key in defaults} == defaults


def test_each_setting_is_read_from_the_file_and_from_the_environment(read):
    # Some are valid only together.
    together = {
        "feishu.app_id": "other",
        "feishu.app_secret": "other",
        "search.base_url": "https://other.invalid",
        "search.api_key": "other",
    }
    for key, setting in RELEASED["settings"].items():
        for value in setting["takes"]:
            assert read(key, config_with(together | {key: value})) == value, key
            variable = "SANSHENG_" + key.upper().replace(".", "__")
            text = value if isinstance(value, str) else json.dumps(value)
            assert read(key, config_with(together), **{variable: text}) == value, variable


def test_the_other_variables_are_read(read, tmp_path):
    assert read("home", {}) == tmp_path
    assert read("model.api_key", {}, ANTHROPIC_API_KEY="dummy") == "dummy"
    assert read("model.base_url", {}, ANTHROPIC_BASE_URL="https://a.invalid") == "https://a.invalid"
    assert read("telegram.emperors", {}, SANSHENG_TELEGRAM__EMPERORS="1,2") == ["1", "2"]
