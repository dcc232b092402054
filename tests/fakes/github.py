"""GitHub's API for the real `gh`, which reaches it through its `http_unix_socket` setting and nothing else.

The repository acme/shop is a bare one on disk. Whatever is not understood is listed in `refused`.
"""

import json
import re
import shutil
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from itertools import count
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from tempfile import mkdtemp
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.repos import git

HOST = "github.localhost"
WEB = f"http://{HOST}/acme/shop"
URL = f"{WEB}.git"
SSH = f"git@{HOST}:acme/shop.git"
API = f"http://api.{HOST}"
TOKEN = "dummy-github-token"
WHEN = "2026-01-01T00:00:00Z"
LAST_PAGE = {"hasNextPage": False, "endCursor": None}
PAGE = 2

needs_gh = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed.")]


@dataclass
class Pull:
    number: int
    branch: str
    title: str
    body: str
    state: str = "OPEN"
    talk: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    on_lines: list = field(default_factory=list)

    @property
    def url(self):
        return f"{WEB}/pull/{self.number}"


class FakeGitHub:
    """`env` is what git and gh need to find it."""

    def __init__(self, repo):
        self.repo = repo
        self.issues, self.pulls, self.checks, self.logs = {}, {}, {}, {}
        self.permissions = {"owner": "admin", "ann": "write", "reader": "read"}
        self.token, self.outage = TOKEN, False
        self.refused, self.looks = [], 0
        self._ids = count(100)

    def __enter__(self):
        # A socket's path is limited to about a hundred bytes, which pytest's folders can pass.
        self._folder = Path(mkdtemp(prefix="gh-"))
        socket = self._folder / "socket"
        (self._folder / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        (self._folder / "git").write_text(f'[url "{self.repo}"]\ninsteadOf = {URL}\n')
        # git gives its ssh the host and then, as one word, the program and the repository.
        (self._folder / "ssh").write_text(f'exec "${{2%% *}}" "{self.repo}"\n')
        self.env = {
            "GIT_SSH_COMMAND": f"sh {self._folder / 'ssh'}",
            "GIT_SSH_VARIANT": "simple",
            "GH_CONFIG_DIR": str(self._folder),
            "GH_HOST": HOST,
            "GH_TOKEN": TOKEN,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "GIT_CONFIG_GLOBAL": str(self._folder / "git"),
            "XDG_CACHE_HOME": str(self._folder),
            "XDG_STATE_HOME": str(self._folder),
        } | dict.fromkeys(["GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"], "")
        self._server = ThreadingUnixStreamServer(str(socket), type("Handler", (Handler,), {"fake": self}))
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self._folder)
        assert kind or not self.refused, self.refused

    # What people and CI do.

    def open_issue(self, number, title, body, comments=(), state="OPEN"):
        nodes = [{"author": {"login": "passer"}, "body": text, "createdAt": WHEN} for text in comments]
        self.issues[number] = {
            "__typename": "Issue",
            "id": f"I_{number}",
            "number": number,
            "title": title,
            "body": body,
            "state": state,
            "url": f"{WEB}/issues/{number}",
            "author": {"login": "passer"},
            "comments": {"nodes": nodes, "pageInfo": LAST_PAGE, "totalCount": len(nodes)},
        }

    def head(self, number=7):
        return git(self.repo, "rev-parse", self.pulls[number].branch)

    def run_ci(self, log="", number=7, **conclusions):
        """Jobs on the pull request's head, as in `test="FAILURE"`. None is one that still runs."""
        runs = []
        for name, conclusion in conclusions.items():
            job = next(self._ids)
            self.logs[job] = "\ufeff" + "".join(
                f"2026-01-01T00:00:00.1234567Z {x}\n" for x in log.split("\n")
            )
            runs.append(
                {
                    "__typename": "CheckRun",
                    "name": name,
                    "checkSuite": {"workflowRun": {"workflow": {"name": "CI"}}},
                    "status": "COMPLETED" if conclusion else "IN_PROGRESS",
                    "conclusion": conclusion,
                    "startedAt": WHEN,
                    "completedAt": WHEN if conclusion else None,
                    "detailsUrl": f"{WEB}/actions/runs/1/job/{job}",
                }
            )
        self.checks[self.head(number)] = runs

    def comment(self, login, body, number=7):
        self.pulls[number].talk.append(self._post(login, body))

    def review(self, login, body="", state="COMMENTED", lines=(), number=7):
        """`lines` are (path, line, text)."""
        pull, review = self.pulls[number], self._post(login, body) | {"state": state}
        pull.reviews.append(review)
        pull.on_lines += [
            self._post(login, text)
            | {"path": path, "line": line, "diff_hunk": "@@ -1 +1 @@", "pull_request_review_id": review["id"]}
            for path, line, text in lines
        ]
        return review

    def _post(self, login, body):
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        association = "COLLABORATOR" if login in self.permissions else "NONE"
        return {"id": next(self._ids), "user": user, "body": body, "author_association": association}

    # The API.

    def graphql(self, query, variables):
        name = re.search(r"(?:query|mutation) ?(\w*)", query)[1]
        match name:
            case "IssueByNumber" if issue := self.issues.get(variables["number"]):
                return {"data": {"repository": {"hasIssuesEnabled": True, "issue": issue}}}
            case "IssueByNumber":
                number = variables["number"]
                message = f"Could not resolve to an issue or pull request with the number of {number}."
                error = {"type": "NOT_FOUND", "path": ["repository", "issue"], "message": message}
                return {"data": {"repository": {"hasIssuesEnabled": True, "issue": None}}, "errors": [error]}
            case "CommentsForIssue":
                nodes = self.issues[int(variables["id"].removeprefix("I_"))]["comments"]["nodes"]
                return {"data": {"node": {"comments": {"nodes": nodes, "pageInfo": LAST_PAGE}}}}
            case "RepositoryInfo" | "RepositoryNetwork":
                repository = {"id": "R_1", "name": "shop", "owner": {"login": "acme"}, "parent": None}
                facts = {"defaultBranchRef": {"name": "main"}, "viewerPermission": "ADMIN"}
                return {
                    "data": {"repository" if name == "RepositoryInfo" else "repo_000": repository | facts}
                }
            case "PullRequestForBranch":
                found = [p for p in self.pulls.values() if p.branch == variables["headRefName"]]
                nodes = [self._node(pull) for pull in found if pull.state == "OPEN"]
                return {"data": {"repository": {"pullRequests": {"nodes": nodes}}}}
            case "PullRequestByNumber":
                self.looks += "statusCheckRollup" in query
                return {
                    "data": {"repository": {"pullRequest": self._node(self.pulls[variables["pr_number"]])}}
                }
            case "PullRequestCreate":
                given, number = variables["input"], 7 + len(self.pulls)
                git(self.repo, "rev-parse", "--verify", given["headRefName"])
                pull = self.pulls[number] = Pull(number, given["headRefName"], given["title"], given["body"])
                return {
                    "data": {"createPullRequest": {"pullRequest": {"id": f"PR_{number}", "url": pull.url}}}
                }
            case "CommentCreate":
                number = int(variables["input"]["subjectId"].removeprefix("PR_"))
                self.comment("owner", variables["input"]["body"], number)
                return {"data": {"addComment": {"commentEdge": {"node": {"url": self.pulls[number].url}}}}}
        self.refused.append(query)
        return {"errors": [{"message": f"{name} is not known here."}]}

    def _node(self, pull):
        head = self.head(pull.number)
        checks = self.checks.get(head)
        rollup = {"contexts": {"nodes": checks, "pageInfo": LAST_PAGE}} if checks else None
        return {
            "id": f"PR_{pull.number}",
            "number": pull.number,
            "url": pull.url,
            "state": pull.state,
            "baseRefName": "main",
            "headRefName": pull.branch,
            "headRefOid": head,
            "headRepositoryOwner": {"login": "acme"},
            "isCrossRepository": False,
            "statusCheckRollup": {"nodes": [{"commit": {"statusCheckRollup": rollup}}]},
        }

    def rest(self, path, page):
        """The status, the body and the headers."""
        match path.removeprefix("/repos/acme/shop/").split("/"):
            case ["pulls" | "issues" as kind, number, "reviews" | "comments" as what]:
                pull = self.pulls[int(number)]
                posts = (
                    pull.talk if kind == "issues" else pull.reviews if what == "reviews" else pull.on_lines
                )
                more = {"Link": f'<{API}{path}?page={page + 1}>; rel="next"'} if posts[page * PAGE :] else {}
                return 200, posts[(page - 1) * PAGE : page * PAGE], more
            case ["collaborators", login, "permission"] if login in self.permissions:
                return 200, {"permission": self.permissions[login], "user": {"login": login}}, {}
            case ["actions", "jobs", job, "logs"] if int(job) in self.logs:
                return 302, "", {"Location": f"{API}/download/{job}"}
            case ["", "download", job]:
                return 200, self.logs[int(job)], {}
            case ["collaborators", *_] | ["actions", "jobs", *_]:
                pass
            case _:
                self.refused.append(path)
        return 404, {"message": "Not Found", "status": "404"}, {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self._answer(lambda: self.fake.rest(address.path, int(parse_qs(address.query).get("page", [1])[0])))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(lambda: (200, self.fake.graphql(request["query"], request.get("variables")), {}))

    def _answer(self, reply):
        if self.fake.outage:
            status, body, headers = 502, {"message": "Server Error"}, {}
        elif self.headers["Authorization"] != f"token {self.fake.token}":
            status, body, headers = 401, {"message": "Bad credentials"}, {}
        else:
            status, body, headers = reply()
        is_text = isinstance(body, str)
        data = (body if is_text else json.dumps(body)).encode()
        kind = "text/plain" if is_text else "application/json; charset=utf-8"
        self.send_response(status)
        for name, value in (headers | {"Content-Type": kind, "Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
