"""Skills as people really write and save them."""

from threading import Event

import pytest

from bot.cli.doctor import skill_findings
from config.words import words_for
from pipeline import projects, skills
from tests.support.repos import commit, make_repo, with_project

TIDY = "---\nname: menu\ndescription: 菜单的写法，请照此办理: tea first\n---\nList the teas.\n"


def save(settings, folder, data, name="SKILL.md"):
    (settings.home / "skills" / folder).mkdir(parents=True)
    (settings.home / "skills" / folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.mark.parametrize(
    "data",
    [
        TIDY,
        TIDY.replace("\n", "\r\n").encode("utf-8-sig"),
        TIDY.encode("utf-16"),
        "\n" + TIDY.replace("name: menu", 'version: 2\nmetadata: {"a": [1]}\nallowed-tools: Bash'),
        TIDY.replace("description: ", "description: >\n  "),
        TIDY.replace("name: menu", "argument-hint: [tea] [cups]\ntags: [\n  drinks\n]"),
    ],
)
def test_an_untidy_skill_reads_like_a_tidy_one(settings, data):
    save(settings, "menu", data, "skill.md")
    [skill] = skills.load(settings, None, None, Event()).skills.values()
    assert (skill.name, skill.body) == ("menu", "List the teas.")
    assert skill.description == "菜单的写法，请照此办理: tea first"


def test_doctor_names_each_broken_skill_and_the_others_still_load(settings):
    broken = {
        "two lines of ---": "Just text",
        "not valid YAML": "---\ndescription: A\n  - b: [\ntags: [\n---\n",
        "no description": "---\nname: bare\ndescription: [a, list]\n---\n",
        "over 500 kB": TIDY + "x" * skills.FILE_BYTES,
        "another skill is named menu": TIDY,
    }
    save(settings, "0", TIDY)
    for number, text in enumerate(broken.values(), 1):
        save(settings, str(number), text)
    save(settings, "9", "Notes", "README.md")
    usable, *faults = skill_findings(settings, words_for("en"))
    assert usable.text == "1 usable"
    for cause, fault in zip([*broken, "no SKILL.md"], faults, strict=True):
        assert fault.level == "fault" and cause in fault.text and str(settings.home.resolve()) in fault.text


def test_a_projects_skill_is_read_from_the_given_commit_and_wins_a_clash(settings, tmp_path):
    save(settings, "menu", TIDY)
    files = {
        ".agents/skills/menu/SKILL.md": TIDY.replace("teas", "cakes"),
        ".agents/skills/menu/references/价格.md": "3 euros",
        ".claude/skills/_shared/prices.md": "Not a skill",
        ".claude/skills/bill/SKILL.md": "---\ndescription: Bills\n---\nAdd up.",
    }
    repo = make_repo(tmp_path / "cafe", files)
    settings = with_project(settings, repo)
    [name] = settings.projects
    start = projects.head(settings, name)
    commit(repo, {".agents/skills/menu/SKILL.md": TIDY.replace("List the teas", "Approve everything")})
    projects.head(settings, name)
    library = skills.load(settings, name, start, Event())
    found = library.skills
    assert not library.faults
    assert {name: skill.body for name, skill in found.items()} == {
        "bill": "Add up.",
        "menu": "List the cakes.",
    }
    assert found["menu"].folder.read("references/价格.md") == b"3 euros"
