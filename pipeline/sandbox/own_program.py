"""Runs one of Sansheng's own modules in a sandbox, with the libraries that Sansheng is installed with."""

import sys
from pathlib import Path

from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.protocol import View, system_folders
from pipeline.sandbox.python import INTERPRETER, interpreter_files

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("config", "pipeline")
START = "import sys, runpy; sys.path += sys.argv[2:]; runpy.run_module(sys.argv[1], run_name='__main__')"


def own_program(directory: SandboxDir, module: str) -> tuple[View, list[str]]:
    """The view and the command line. Nothing that a command has written is imported."""
    # Links to the two packages, as the checkout that holds them may hold the owner's files too.
    links = directory.folder / "own"
    if not links.exists():
        links.mkdir()
        for name in PACKAGES:
            (links / name).symlink_to(ROOT / name)
    libraries = [Path(entry).resolve() for entry in sys.path if entry.endswith("-packages")]
    readable = [links, *(ROOT / name for name in PACKAGES), *libraries, *interpreter_files()]
    argv = [str(INTERPRETER), "-I", "-S", "-X", "utf8", "-c", START, module, str(links), *map(str, libraries)]
    return directory.bare_view({}, [*system_folders(), *readable], []), argv
