"""The text that tells a model which programs, packages and limits its sandbox has."""

import os
import platform
import shutil

from config.settings import Project, Settings
from pipeline.projects.sources import without_credentials
from pipeline.sandbox.directory import toolchain_path
from pipeline.sandbox.protocol import SYSTEM_PATH
from pipeline.sandbox.registry import choose
from pipeline.workspace import toolbox
from storage.store import Reader

PROGRAMS = (
    *("bash", "git", "make", "gcc", "g++", "node", "npm", "go", "cargo", "java", "ruby", "php", "perl"),
    *("sqlite3", "jq", "curl", "rg", "zip", "unzip", "pandoc", "ffmpeg"),
)


def describe_tools(reader: Reader, settings: Settings, project: Project | None) -> str:
    """A few lines for a model. They hold for acceptance checks too, and change only with the tools."""
    path = os.pathsep.join(map(str, toolchain_path(project.read_only) if project else SYSTEM_PATH))
    missing = [name for name in PROGRAMS if not shutil.which(name, path=path)]
    present = [name for name in PROGRAMS if name not in missing]
    packages = toolbox.approved(reader)
    standard = f"{', '.join(toolbox.CONTENTS)}; matplotlib's default font draws Chinese, so set no font"
    limits = settings.limits
    seconds = max(limits.command_s, (project and project.test_timeout_s) or 0)
    lines = [
        f"Programs: python and python3 ({platform.python_version()}), pytest, the usual shell tools, "
        f"{', '.join(present)}." + (f" Not installed: {', '.join(missing)}." if missing else ""),
        f"The toolbox is installed: {standard}."
        if toolbox.TOOLBOX in packages
        else "The toolbox is not installed yet. A ministry gets it with install_packages, and checks then "
        f"have it too: {standard}.",
    ]
    if further := [name for name in packages if name != toolbox.TOOLBOX]:
        lines.append(f"Further Python packages: {', '.join(further)}.")
    if project and project.setup:
        lines.append(
            f"The project's dependencies are installed already, by: {without_credentials(project.setup)}\n"
            "A ministry changes them with update_dependencies, never with run or install_packages; its "
            "paths must then cover the manifest and the lock file."
        )
    lines += [
        "Other Python packages come from install_packages too, by name; `pip install` does not work.",
        "Commands start in the workspace's root; use relative paths, and $TMPDIR for scratch files. "
        "Only workspace files that git does not ignore are kept. A check starts any server it needs.",
        f"Limits: no network unless granted, {seconds:g} s and {limits.command_memory_mb} MB of "
        f"memory for a command, {limits.file_mb:g} MB for a file.",
        choose(settings.sandbox.mode).advice,
    ]
    return "\n".join(filter(None, lines))
