"""The Python that commands get: Sansheng's interpreter, with pytest and pip and nothing else of ours."""

import importlib.metadata
import importlib.util
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement

# In a virtual environment made of copies, `sys.executable` does not lead to the base interpreter.
INTERPRETER = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
VERSIONED = f"python{sys.version_info.major}.{sys.version_info.minor}"
PTH = "zz-sansheng.pth"
RUN_PIP = "import runpy\nrunpy.run_module('pip', run_name='__main__')"
SCRIPTS = {"pytest": "from pytest import main\nraise SystemExit(main())", "pip": RUN_PIP, "pip3": RUN_PIP}


class Python:
    """A virtual environment of a few links, so cheap that each workspace has its own."""

    def __init__(self, folder: Path) -> None:
        self.prefix = folder / "python"
        self.site = self.prefix / "lib" / VERSIONED / "site-packages"
        self.tools = folder / "tools"
        self.layers: Sequence[Path] = ()
        for each in (self.site, self.prefix / "bin", self.tools / "bin", self.tools / "lib"):
            each.mkdir(parents=True)
        (self.prefix / "pyvenv.cfg").write_text(
            f"home = {INTERPRETER.parent}\ninclude-system-site-packages = false\n"
        )
        for name in ("python", "python3", VERSIONED):
            (self.prefix / "bin" / name).symlink_to(INTERPRETER)
        for entry in shared_packages():
            (self.tools / "lib" / entry.name).symlink_to(entry)
        for name, source in SCRIPTS.items():
            script = self.tools / "bin" / name
            script.write_text(f"#!/usr/bin/env python3\n{source}\n")
            script.chmod(0o755)
        self.use([])

    def use(self, layers: Sequence[Path]) -> None:
        """Make these folders of packages importable. A later one wins."""
        self.layers = layers
        wheels = [self.tools / "lib" / entry.name for entry in shared_packages() if entry.suffix == ".whl"]
        paths = [*(layer / "lib" for layer in reversed(layers)), self.tools / "lib", *wheels]
        (self.site / PTH).write_text("".join(f"{path}\n" for path in paths))

    def add_pytest_plugin(self, module: Path) -> None:
        name = f"sansheng_{module.stem}"
        (self.tools / "lib" / f"{name}.py").write_bytes(module.read_bytes())
        record = self.tools / "lib" / f"{name}-1.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (record / "entry_points.txt").write_text(f"[pytest11]\n{name} = {name}\n")

    def lend_to(self, site: Path) -> None:
        """Let a project's own environment fall back on these packages, as far as they suit its Python."""
        line = f"import site; site.addsitedir({str(self.site)!r})"
        (site / PTH).write_text(f"{line if site.parent.name == VERSIONED else self.tools / 'lib'}\n")

    @property
    def path(self) -> list[Path]:
        return [self.prefix / "bin", self.tools / "bin", *(layer / "bin" for layer in reversed(self.layers))]

    @property
    def readable(self) -> list[Path]:
        shared = {entry.parent for entry in shared_packages()}
        return [self.prefix, self.tools, *self.layers, *interpreter_files(), *shared]


def interpreter_files() -> list[Path]:
    return [INTERPRETER, *(Path(sys.base_prefix, name) for name in ("bin", "lib", "lib64", "include", "ssl"))]


@cache
def shared_packages() -> list[Path]:
    """The top-level files of pytest, of what it needs, and of pip."""
    entries = _installed("pytest")
    try:
        entries |= _installed("pip")
    except importlib.metadata.PackageNotFoundError:
        entries |= set(Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl"))
    spec = importlib.util.find_spec("pytest")
    if spec and spec.cached and not Path(spec.cached).exists():
        # uv compiles nothing, and a sandbox cannot save what it compiles: each run would take a second more.
        with suppress(OSError):
            subprocess.run([sys.executable, "-I", "-c", "import pytest"], capture_output=True)
    return sorted(entry.resolve() for entry in entries)


def _installed(name: str) -> set[Path]:
    distribution = importlib.metadata.distribution(name)
    record = (distribution.read_text("RECORD") or "").splitlines()
    tops = {row.partition(",")[0].partition("/")[0] for row in record} - {"..", "__pycache__", "bin"}
    entries = {Path(str(distribution.locate_file(top))) for top in tops}
    for need in map(Requirement, distribution.requires or []):
        if need.marker is None or need.marker.evaluate({"extra": ""}):
            entries |= _installed(need.name)
    return entries
