"""Real git repositories for tests, as an owner would have them."""

import os
import subprocess

from config.settings import Project

OWNER = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Owner",
    "GIT_AUTHOR_EMAIL": "owner@example.com",
    "GIT_COMMITTER_NAME": "Owner",
    "GIT_COMMITTER_EMAIL": "owner@example.com",
}


def git(repo, *args):
    done = subprocess.run(["git", "-C", repo, *args], env=os.environ | OWNER, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(repo, files, message="Change"):
    """Write the files (text or bytes, by path) and commit them. Returns the commit."""
    for name, content in files.items():
        path = repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(path, files=None):
    """A repository on `main`, with one commit if there are files."""
    path.mkdir(parents=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    if files:
        commit(path, files, "Begin")
    return path


def with_project(settings, repo, **options):
    """The settings, with the repository as project `shop`."""
    return settings.model_copy(update={"projects": {"shop": Project(repo=str(repo), **options)}})
