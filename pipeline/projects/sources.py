"""Where a project lives: a path on this host, or a git URL."""

import re
from pathlib import Path

from config.loading import expand_home
from config.settings import Settings
from config.words import Words

# Git's own rule: a colon before the first slash makes it an address.
ADDRESS = re.compile(r"[^/]*:")
URL = re.compile(
    r"""(?: (?:https?|ssh|git)://(?:\w[^/@\s]*@)?[\w\[][^/\s]*/\S+
          | file:///.+
          | (?:\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)\S+ )""",
    re.VERBOSE,
)
# A repository's page, as a browser or a share sheet gives it. Other servers' paths are not known.
WEB_PAGE = re.compile(
    r"""(?:https?://)?(?:www\.)?
        (?: ((?:github\.com|codeberg\.org|bitbucket\.org|gitee\.com)/[\w.-]+/[\w.-]+) (?:[/?#]\S*)?
          | (gitlab\.com(?:/\w[\w.-]*){2,}) (?:/|/-/\S*|/?[?#]\S*)? )""",
    re.VERBOSE | re.IGNORECASE,
)
# An ssh user such as git@ is no secret. Over HTTP, even a bare user name is often a token.
CREDENTIALS = re.compile(r"(?<=http://)[^/\s]+@|(?<=https://)[^/\s]+@|(?<=://)[^/\s:]+:[^/\s]+@")


def checkout(settings: Settings, name: str) -> Path | None:
    """The project's folder, or None when it is a URL. A relative path starts at the home folder."""
    repo = settings.projects[name].repo
    if ADDRESS.match(repo) or repo.startswith("-"):
        return None
    return (settings.home / expand_home(repo)).absolute()


def is_url(text: str) -> bool:
    """False for whatever git would take as an option or as a command to run, such as `ext::`."""
    return URL.fullmatch(text) is not None


def clone_url(typed: str) -> str:
    """The repository that a web page belongs to. Any other address is returned as it is."""
    page = WEB_PAGE.fullmatch(typed)
    return f"https://{page[1] or page[2]}" if page else typed


def without_credentials(text: str) -> str:
    return CREDENTIALS.sub("", text)


def url_problem(url: str, words: Words) -> str | None:
    """Why a URL sent in the chat cannot be added as a project, or None if it can."""
    if CREDENTIALS.search(url):
        return words.line("repo.url_credentials")
    return None if is_url(url) else words.line("repo.bad_url", url=url)
