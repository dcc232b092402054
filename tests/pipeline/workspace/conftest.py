from contextlib import ExitStack

import pytest

from pipeline.sandbox.protocol import SandboxError
from pipeline.sandbox.registry import choose
from pipeline.workspace.workspace import open_workspace
from storage.records import tasks
from tests.support.code_steps import Job
from tests.support.repos import with_project


def working(mode):
    try:
        return choose(mode).name
    except SandboxError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["bubblewrap", "landlock"])
def mode(request):
    """Each real sandbox in turn."""
    return working(request.param)


@pytest.fixture
def enter(store, settings):
    """Opens a workspace, on the head of a repository if one is given. It lasts until the test ends."""
    with ExitStack() as stack:

        def enter(mode="auto", repo=None, project={}, **limits):  # noqa: B006
            chosen = settings.model_copy(update={"limits": settings.limits.model_copy(update=limits)})
            job = Job(store, with_project(chosen, repo, **project) if repo else chosen, mode=mode)
            run = job.run(tasks.Integrate())
            workspace = stack.enter_context(open_workspace(run.scope, job.project_head() if repo else None))
            workspace.scope, workspace.root = run.scope, workspace.files._directory.work
            return workspace

        yield enter
