"""The steps that talk to GitHub, with the real `gh`."""

import shutil

import pytest

from pipeline.rules import events as ev
from pipeline.steps import pushes
from storage.records import tasks
from storage.records.github import Feedback, PullLink, PullRequest, PullUpdate
from storage.records.report import Evidence, Report
from storage.records.work import HostAction, Integration
from tests.fakes.github import URL, WEB, FakeGitHub, Pull, needs_gh
from tests.support.code_steps import Job
from tests.support.keys import KEYS
from tests.support.model_steps import changed
from tests.support.repos import commit, git, make_repo, with_project

pytestmark = needs_gh


@pytest.fixture
def github(tmp_path, monkeypatch):
    with FakeGitHub(make_repo(tmp_path / "shop", {"app.py": "one\n"})) as github:
        for name, value in github.env.items():
            monkeypatch.setenv(name, value)
        yield github


@pytest.fixture
def job(store, settings, github):
    return Job(store, with_project(settings, URL))


@pytest.fixture
def watching(job, github):
    pull = github.pulls[7] = Pull(7, "main", "", "")
    job.edict.pull_request = PullRequest(link=PullLink(url=pull.url, number=7, branch="main"), latest=1)
    return lambda: job.do(tasks.WatchPullRequest())


def without_gh(tmp_path, patch):
    (tmp_path / "bin").mkdir()
    for program in ("git", "sh"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    patch.setenv("PATH", str(tmp_path / "bin"))


def read(job, order):
    job.edict.request = order
    return job.do(tasks.ReadGitHub())


def test_issues_are_read_once_each_and_a_link_to_another_server_is_left_alone(job, github):
    github.open_issue(12, "登录\n失败", "x" * 60_000, ["Me too."] * 3, state="CLOSED")
    [issue] = read(job, f"issue 12, {WEB}/issues/12, as in http://other.localhost/a/b/issues/3").issues
    assert (issue.title, issue.closed, issue.text.count("Me too.")) == ("登录 失败", True, 3)
    assert len(issue.text) < 17_000


def test_what_keeps_an_issue_from_being_read_is_said_in_one_line(
    job, github, settings, tmp_path, monkeypatch
):
    assert "has no issue 99" in read(job, "fix issue 99").detail
    github.outage = True
    assert read(job, "fix issue 12").kind == "transient"
    github.outage, github.token = False, "another"
    no_login = ev.Failed("broken", "gh is not logged in: run gh auth login on the host.")
    assert read(job, "fix issue 12") == no_login
    monkeypatch.setenv("GH_TOKEN", "")
    assert read(job, "fix issue 12") == no_login
    without_gh(tmp_path, monkeypatch)
    assert read(job, "fix issue 12").detail.startswith("gh is not installed")
    job.settings = with_project(settings, github.repo)
    assert "has no remote" in read(job, "fix issue 12").detail


def test_only_published_comments_by_people_with_write_access_count(watching, github):
    for login in ("stranger", "reader", "ci[bot]", "owner", "ann"):
        github.comment(login, f"From {login}")
    github.comment("owner", "<!-- sansheng -->\nMy own summary")
    github.review("ann", "Looks good", "APPROVED", [("app.py", 1, "A nit")])
    github.review("owner", "Draft", "PENDING", [("app.py", 1, "Unsent")])
    assert [comment.text for comment in watching().comments] == ["A nit", "From owner", "From ann"]


def test_ci_is_read_from_check_runs_and_commit_statuses(watching, github):
    assert watching().ci == "none"
    github.run_ci(lint="FAILURE", test=None)
    assert (seen := watching()).ci == "pending" and seen.failed and not seen.failures

    github.run_ci("\x1b[1mBoom\x1b[0m", lint="CANCELLED", test="TIMED_OUT", docs="FAILURE")
    checks = github.checks[github.head()]
    status = {"__typename": "StatusContext", "context": "jenkins", "state": "ERROR", "targetUrl": None}
    checks += [checks[0] | {"conclusion": "SUCCESS"}, status]
    github.logs.popitem()
    assert [(job.name, job.log) for job in watching().failures] == [
        ("test", "Boom"),
        ("docs", ""),
        ("jenkins", ""),
    ]


def test_with_no_gh_or_no_login_the_branch_is_pushed_and_the_pull_request_is_offered_again(
    job, github, tmp_path, monkeypatch
):
    job.prepare().work("A", "echo two > app.py").merge("A")
    with monkeypatch.context() as patch:
        without_gh(tmp_path, patch)
        [offer] = job.publish().offers
        ran = job.do(tasks.RunHostAction(offer=offer))
    assert ran.output.startswith("No pull request was opened: gh is not installed")
    assert (
        ran.ok
        and ran.output.endswith("/acme/shop/pull/new/edict/1")
        and git(github.repo, "rev-parse", "edict/1")
    )

    again, token, github.token = tasks.RunHostAction(offer=ran.next_offer), github.token, "another"
    ran = job.do(again)
    assert not ran.ok and "gh auth login" in ran.output.splitlines()[0]
    github.token = token
    github.pulls[7] = Pull(7, "edict/1", "Opened by hand", "")
    assert job.do(again).opened.number == 7 and list(github.pulls) == [7]


def test_an_offer_that_the_first_release_made_runs_as_it_was_shown(job, github):
    job.prepare().work("A", "echo two > app.py").merge("A")
    push = job.publish().offers[0].command.splitlines()[0]
    create = f"gh pr create --repo {URL} --head edict/1 --title 'Add rate limiting'"
    offer = HostAction(name="push", command=f"{push}\n{create} --body 'Sansheng'\"'\"'s work on edict/1.'")
    assert job.do(tasks.RunHostAction(offer=offer)).opened.number == 7
    assert github.pulls[7].body == "Sansheng's work on edict/1."


def test_no_part_of_a_pull_requests_text_holds_a_key(job, github):
    keys = f"{KEYS['stripe']} own-model-secret"
    job.settings, job.edict.title = (
        changed(job.settings, model={"api_key": "own-model-secret"}),
        f"Use {keys}",
    )
    [offer] = job.prepare().work("A", "echo two > app.py").merge("A").publish().offers
    check = Evidence(criterion="C1", text=keys, met=True, proof="command", command=f"echo `cat a` {keys}")
    lists = {"subtask_results": [], "recommendations": [], "deliverables": [], "issues": [keys]}
    job.edict.report = Report(
        plan_id="1.1",
        title="",
        status="partial",
        summary=f"{keys}\n### Evidence\n```",
        evidence=[check],
        time_s=1,
        cost_usd=0,
        **lists,
    )
    job.do(tasks.RunHostAction(offer=offer))
    pull = github.pulls[7]
    assert pull.title.startswith("Use sk_") and pull.body.count("[masked]") == 4
    assert not any(key in pull.title + pull.body for key in keys.split())
    assert "\n> ### Evidence\n> ```\n" in pull.body and "  - `` echo `cat a` " in pull.body


@pytest.mark.parametrize("state", ["CLOSED", "MERGED"])
def test_a_pull_request_that_is_over_stops_a_repair_and_frees_the_owners_follow_up(job, github, state):
    pull = github.pulls[7] = Pull(7, "main", "", "", state)
    job.edict.update = PullUpdate(link=PullLink(url=pull.url, number=7, branch="main"), holder=9)
    assert read(job, "log it too") == ev.GitHubRead([], None)
    job.edict.feedback = Feedback(material=[])
    assert state.lower() in read(job, "Repair CI").detail


def test_a_follow_up_after_the_merge_starts_from_the_project_as_it_is_now(store, job, github):
    job.prepare().work("A", "echo two > app.py").merge("A").integrate()
    link = PullLink(url=f"{WEB}/pull/7", number=7, branch="edict/1")
    job.edict.pull_request = PullRequest(link=link, latest=1, state="merged")
    job.save()
    squashed = commit(github.repo, {"app.py": "two, as the reviewer wanted\n"})
    assert Job(store, job.settings, id=2, follows=1).prepare().edict.head.commit == squashed


def test_which_changes_need_a_tap(job, settings):
    job.settings = with_project(settings, URL, setup="pip install -r deps.list")
    link = PullLink(url=f"{WEB}/pull/7", number=7, branch="edict/1")
    job.edict.update = PullUpdate(link=link, holder=9, ci_files=["lint.sh"])
    ci = [".github/workflows/ci.yml", "Dockerfile", "lint.sh"]
    packages = ["web/package.json", "uv.lock", "go.sum", "requirements/dev.txt", "deps.list", ".npmrc"]
    job.edict.integration = Integration(changed=["src/app.py", "docs/package.md", *ci, *packages], checks=[])
    assert pushes.needs_a_tap(job.run(tasks.Publish())) == ci + packages
