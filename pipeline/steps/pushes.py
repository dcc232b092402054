"""The offers that push an edict's work: as a new pull request, or onto the one that it follows up."""

import re
from dataclasses import replace

from config.masking import mask
from config.text import cut, one_line
from config.words import flatten
from pipeline.engine.attempt import Attempt
from pipeline.projects.github import OWN_MARK, GitHub, Repository
from pipeline.projects.host_actions import Overtaken, Push
from pipeline.projects.mirror import Mirror
from pipeline.rules import issues, reports
from pipeline.rules.events import HostActionBegun, HostActionRan
from pipeline.steps.diffs import for_chat
from pipeline.workspace import dependency_files
from pipeline.workspace.scratch_repo import ScratchRepo
from storage.dockets import EDICTS
from storage.records.edict import Edict
from storage.records.github import Issue
from storage.records.work import HostAction

BODY_CHARS = 30_000
SUMMARY_CHARS = 6_000
TITLE_CHARS = 200
# Where GitHub would see HTML, a link, a picture, a mention, or an issue to close.
LIVE = re.compile(
    r"<(?=[\w/!?])|\](?=[(\[:])|@(?=\w)|(?:#|GH-|/issues/|/pull/)(?=\d)|&(?=#|\w+;)", re.IGNORECASE
)
# What decides how CI runs or where packages come from, beside the files that a setup reads.
CI_FILES = re.compile(
    r"(^|/)(\.(github|gitea|forgejo|circleci|buildkite|woodpecker|husky|ci|cargo|mvn|yarn)|ci|gradle"
    r"|vendor|node_modules)/"
    r"|(^|/)(\.(gitlab-ci|travis|drone|cirrus|woodpecker|pre-commit-config|yarnrc)\.ya?ml|action\.ya?ml"
    r"|(azure|bitbucket)-pipelines[^/]*|\.?appveyor\.yml|\.?codecov\.ya?ml|Jenkinsfile|CODEOWNERS"
    r"|(Docker|Container)file[^/]*|(docker-)?compose[^/]*\.ya?ml|(GNU)?makefile|justfile|tox\.ini|noxfile\.py"
    r"|uv\.toml|environment\.ya?ml|\.(pnpmfile\.cjs|npmrc|yarnrc|gitmodules|mise\.toml)"
    r"|gradlew|mvnw|gradle\.properties|[^/]*\.(csproj|gemspec))$",
    re.IGNORECASE,
)
FIXES = re.compile(r"\b(fix|close|resolve|solve|implement)|修|解决|实现|关闭", re.IGNORECASE)


def offered(attempt: Attempt, mirror: Mirror, branch: str, commit: str) -> dict[str, Push]:
    edict = attempt.edict
    push = _plan(attempt, mirror, branch, commit)
    if push and edict.update and edict.update.onto:
        return {f"update:{edict.update.link.number}": push.updating(edict.update.link, edict.update.onto)}
    return {"push": push} if push else {}


def needs_a_tap(attempt: Attempt) -> list[str]:
    """The CI and dependency files that an update changes. "Keep it green" never pushes these unasked."""
    edict = attempt.edict
    if not (edict.update and edict.integration and attempt.project):
        return []
    setup_reads = dependency_files.read_by(attempt.project.setup or "")
    return [
        path
        for path in edict.integration.changed
        if CI_FILES.search(path) or path in edict.update.ci_files or setup_reads(path)
    ]


def run(attempt: Attempt, offer: HostAction, mirror: Mirror, branch: str, commit: str) -> HostActionRan:
    """Do exactly what the offer showed, whether or not `gh` was there, and whichever version made it."""
    words, new = attempt.words, _plan(attempt, mirror, branch, commit)
    forms = [*offered(attempt, mirror, branch, commit).values()]
    if new:
        released = replace(new, title=attempt.edict.title, body=None, uses_gh=True)
        forms += [replace(new, uses_gh=True), replace(new, uses_gh=False), released]
    push = next((form for form in forms if form.command == offer.command), None)
    if not (push and new):
        return HostActionRan(False, words.line("step.host_action_changed", command=offer.command))
    if push.updates and (state := GitHub(mirror.host).status(push.updates).state) != "open":
        cause = words.line(f"github.is_{state}", number=push.updates.number)
        anew = HostAction(name="push", command=new.command)
        return HostActionRan(False, f"{cause} {words.line('github.push_anew')}", next_offer=anew)
    attempt.report(HostActionBegun())
    try:
        pushed = replace(push, title=_masked(attempt, push.title)).run()
    except Overtaken as error:
        return HostActionRan(False, str(error), overtaken=True)
    if not pushed.lacks_pull_request:
        return HostActionRan(True, pushed.text, opened=pushed.opened)
    again = HostAction(name="pull_request", command=replace(new, uses_gh=True).command)
    return HostActionRan(offer != again, pushed.text, next_offer=again)


def on_pull_request(edict: Edict, repo: ScratchRepo, commit: str) -> str:
    """The edict's own commits, laid on its pull request's branch so that a plain push takes them."""
    if not (edict.update and (tip := edict.update.onto) and edict.head):
        return commit
    assert edict.head.base
    commits, start = repo.log(edict.head.base, commit), repo.line("rev-parse", f"{tip}^{{tree}}")
    held = max((at + 1 for at, each in enumerate(commits) if each.tree == start), default=0)
    for each in commits[held:]:
        tip = repo.commit(each.tree, tip, each.message, each.date)
    return tip


def _plan(attempt: Attempt, mirror: Mirror, branch: str, commit: str) -> Push | None:
    edict = attempt.edict
    title = edict.title
    if len(edict.issues) == 1 and issues.mentions(title):
        title += f": {_inert(edict.issues[0].title)}"
    push = Push.plan(mirror, branch, commit, one_line(_masked(attempt, title), TITLE_CHARS))
    return replace(push, body=_body(attempt, push)) if push else None


def _body(attempt: Attempt, push: Push) -> str:
    """The report in Markdown. It is empty while the offer is being made, before there is a report."""
    edict, words = attempt.edict, attempt.words
    if not (report := edict.report):
        return ""

    def text(said: str) -> str:
        return _inert(_masked(attempt, said))

    def item(line: str, command: str | None = None) -> str:
        shown = f"\n  - {_code(one_line(_masked(attempt, command), 300))}" if command else ""
        return f"- {one_line(text(line), 600)}{shown}"

    def section(key: str, items: list[str]) -> str:
        return "\n".join([f"### {words.line(key)}", *items]) if items else ""

    evidence = [item(flatten(reports.evidence_line(words, each)), each.command) for each in report.evidence]
    verdict = words.line(
        f"github.verdict_{report.proof or report.status}", tally=reports.tally(words, report)
    )
    why = words.line("report.why_judged", why=text(report.why_judged)) if report.why_judged else ""
    held = _held(attempt)
    summaries = [_quoted(cut(text(each.report.summary), SUMMARY_CHARS)) for each in held if each.report]
    parts = [
        OWN_MARK,
        "\n".join(_reference(each, issue, push) for each in held for issue in each.issues),
        *summaries,
        section("report.evidence", evidence),
        f"{verdict} {why}".strip(),
        section("report.issues", [item(issue) for issue in report.issues]),
    ]
    return cut("\n\n".join(filter(None, parts)), BODY_CHARS)


def _held(attempt: Attempt) -> list[Edict]:
    """The edict, after those that it follows whose work no pull request has told of."""
    held = [attempt.edict]
    while (
        (number := held[0].follows) and number < held[0].id and (earlier := attempt.store.get(EDICTS, number))
    ):
        if earlier.pull_request or (earlier.update and earlier.update.spent):
            break
        held.insert(0, earlier)
    return held


def _reference(edict: Edict, issue: Issue, push: Push) -> str:
    """GitHub knows its keywords only in English."""
    own = Repository.at(issue.url.lower()) == Repository.at(push.url.lower())
    done = edict.report is not None and edict.report.status == "delivered"
    keyword = "Closes" if own and done and FIXES.search(edict.request) else "See"
    return f"{keyword} #{issue.number}" if own else f"{keyword} {issue.url}"


def _masked(attempt: Attempt, text: str) -> str:
    return for_chat(mask(text), attempt.settings)


def _quoted(text: str) -> str:
    """So that a model's words neither pass for the evidence nor leave a code block open over it."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def _code(line: str) -> str:
    fence = "`" + max(re.findall("`+", line), default="")
    return f"{fence} {line} {fence}"


def _inert(text: str) -> str:
    """A zero-width space spoils the markup, and unlike a backslash it does not show inside code."""
    return LIVE.sub("\\g<0>\u200b", text)
