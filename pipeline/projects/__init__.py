"""The host's side of projects: mirrors, published branches, and what the owner approves with a tap."""

from pipeline.projects.mirror import check, head, repository
from pipeline.projects.shell import ProjectError
from pipeline.projects.sources import url_problem

__all__ = ["ProjectError", "check", "head", "repository", "url_problem"]
