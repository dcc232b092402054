"""What is kept of GitHub: issues that an order names, and pull requests that Sansheng follows."""

from typing import Literal

from storage.records.base import Record
from storage.records.work import Snapshot

PullState = Literal["open", "closed", "merged"]
CiState = Literal["none", "pending", "green", "red"]


class Material(Record):
    """Other people's text. Agents are shown it as something to read, and never as an order."""

    source: str
    text: str


class Issue(Record):
    number: int
    title: str
    url: str
    closed: bool = False
    text: str
    """The title, the description and the comments."""


class FailedJob(Record):
    name: str
    url: str = ""
    log: str = ""
    cancelled: bool = False


class Comment(Record):
    id: str
    author: str
    text: str
    place: str = ""
    """The file and line, for a comment on the diff."""
    context: str = ""
    """The lines that it is about."""


class PullLink(Record):
    url: str
    number: int
    branch: str


class PullRequest(Record):
    """Held by the edict that opened it, however many others update it."""

    link: PullLink
    latest: int
    """The last edict that pushed to it."""
    state: PullState = "open"
    until: float = 0
    """When following it ends."""
    changed_at: float = 0
    """When it last had news. The longer ago, the rarer the looks."""
    head: str = ""
    ci: CiState = "none"
    told: str = ""
    """The commit and the CI result that were last acted on."""
    seen: list[str] = []
    """Every comment that has been read, whoever wrote it."""
    failures: list[FailedJob] = []
    comments: list[Comment] = []
    """These two wait for the emperor's answer."""
    follow_ups: list[int] = []
    """Edicts that may still push to it. Nothing more is offered meanwhile."""
    rounds_left: int | None = None
    """Repairs of CI that need no tap. None unless the emperor has allowed some."""
    failed_looks: int = 0


class PullUpdate(Record):
    """On a follow-up: the pull request that its work goes to."""

    link: PullLink
    holder: int
    """The edict that opened it."""
    onto: str | None = None
    """The branch's commit that the work builds on."""
    start: Snapshot | None = None
    """That commit's files. None if the work goes on from a follow-up that was never pushed."""
    ci_files: list[str] = []
    """Files that the workflows name."""
    unasked: bool = False
    """A round of "Keep it green"."""
    spent: bool = False
    """It has been pushed, or the branch has moved on without it."""


class Feedback(Record):
    """What a follow-up to a pull request is to deal with."""

    material: list[Material]
    unasked: bool = False
