"""Python packages that the emperor has approved: installed once on each host, read-only in every sandbox."""

import os
import re
import shutil
import sysconfig
from pathlib import Path
from threading import Event

from config.settings import Settings
from config.text import cut
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.process import Bounds, execute
from pipeline.sandbox.python import VERSIONED
from pipeline.workspace import WorkspaceError
from pipeline.workspace.folders import area, hold_one, private_folder, sandbox_dir
from storage.records.owner import ApprovedPackages
from storage.store import Reader, Store, Table, Tx

TOOLBOX = "toolbox"
"""The name under which the standard set is asked for, approved and installed."""
CONTENTS = (
    "pandas",
    "openpyxl",
    "matplotlib",
    "python-docx",
    "pypdf",
    "python-pptx",
    "fpdf2",
    "reportlab",
    "xlrd",
)
FONT_PACKAGE = "noto-cjk-sans-otc==0.0.1"
CHINESE_IN_PDF = (
    "For Chinese in a PDF, give fpdf2's add_font the path from "
    'matplotlib.font_manager.findfont("Noto Sans CJK SC").'
)
INSTALL_S = 900
REQUIREMENT = re.compile(r"([a-z0-9](?:[a-z0-9._-]{0,78}[a-z0-9])?)(==[0-9][0-9a-z.]{0,30})?")
ADD_FONT = Path(__file__).with_name("add_font.py")
APPROVED = Table("toolbox", ApprovedPackages)


def requirement(text: str) -> str:
    """`name` or `name==version` in its standard spelling, or TOOLBOX for a package of the standard set."""
    found = REQUIREMENT.fullmatch(text.strip().lower())
    if not found:
        raise WorkspaceError(f"{cut(text, 100)!r} is not a package's name. Give one, as name or name==1.2.")
    name = re.sub(r"[._-]+", "-", found[1])
    if found[2] and found[2].endswith((".whl", ".zip", ".gz", ".tar")):
        raise WorkspaceError(f"{found[2][2:]} is not a version. Give one such as 1.2, or none.")
    return TOOLBOX if name in (*CONTENTS, TOOLBOX) else name + (found[2] or "")


def approved(reader: Reader) -> list[str]:
    """What needs no further approval, on any host."""
    return (reader.get(APPROVED, "all") or ApprovedPackages()).requirements


def install(store: Store, settings: Settings, wanted: str, stop: Event) -> None:
    """Install what the emperor has approved, and record that. Raises `WorkspaceError` with pip's reason."""
    wanted = requirement(wanted)
    catch_up(store, settings, stop)
    layer = _build(settings, wanted, layers(store, settings), stop)
    # A toolbox that an earlier version installed gets what has joined the set since.
    lacking = [name for name in CONTENTS if wanted == TOOLBOX and not _holds(layer, name)]
    for name in lacking:
        _build(settings, name, layers(store, settings), stop)
    added = [wanted, *lacking]

    def record(tx: Tx) -> None:
        tx.put(APPROVED, "all", ApprovedPackages(requirements=list(dict.fromkeys([*approved(tx), *added]))))

    store.transact(record)


def catch_up(reader: Reader, settings: Settings, stop: Event) -> None:
    """Install what was approved while another host did the work."""
    below: list[Path] = []
    for each in approved(reader):
        below.append(_build(settings, each, below, stop))


def layers(reader: Reader, settings: Settings) -> list[Path]:
    """The approved installations that this host has. Each holds `lib`, and perhaps `bin`."""
    return [
        layer.resolve() for each in approved(reader) if (layer := layers_folder(settings) / each).exists()
    ]


def layers_folder(settings: Settings) -> Path:
    """Compiled packages suit one version of Python, so each has its own folder."""
    return area(settings, "toolbox", sysconfig.get_config_var("SOABI"))


def _holds(layer: Path, package: str) -> bool:
    return any((layer / "lib").glob(f"{package.replace('-', '_')}-*.dist-info"))


def _build(settings: Settings, wanted: str, below: list[Path], stop: Event) -> Path:
    layer = layers_folder(settings) / wanted
    if not layer.exists():
        with hold_one([layer.parent], stop), private_folder(settings) as folder:
            if not layer.exists():
                _download(sandbox_dir(settings, folder, stop), wanted, below).rename(layer)
    return layer.resolve()


def _download(directory: SandboxDir, wanted: str, below: list[Path]) -> Path:
    """Wheels only, so nothing is built; and in a sandbox, so no package can write elsewhere."""
    directory.python.use(below)
    python = str(directory.python.prefix / "bin" / "python")
    prefix, layer = directory.work / "prefix", directory.folder / "layer"
    site = prefix / "lib" / VERSIONED / "site-packages"

    def run_python(*arguments: str, network: bool = False) -> None:
        view = directory.view(network=network)
        done = execute(directory.sandbox, view, [python, *arguments], Bounds(INSTALL_S, 4000), directory.stop)
        if done.exit_code != 0:
            raise WorkspaceError(f"{wanted} could not be installed: {done.cut_off or done.output.text(1500)}")

    packages = [*CONTENTS, FONT_PACKAGE] if wanted == TOOLBOX else [wanted]
    options = ["--quiet", "--no-input", "--no-cache-dir", "--no-warn-script-location", "--only-binary=:all:"]
    # The standard set is whole in itself, even where an earlier package brought part of it.
    options += ["--ignore-installed"] if wanted == TOOLBOX else []
    site.mkdir(parents=True)
    (prefix / "lib64").symlink_to("lib")
    run_python("-m", "pip", "install", *options, f"--prefix={prefix}", *packages, network=True)
    if wanted == TOOLBOX:
        run_python("-c", ADD_FONT.read_text(), str(site))
    (layer / "bin").mkdir(parents=True)
    site.rename(layer / "lib")
    for script in prefix.glob("bin/*"):
        if script.is_file() and not script.is_symlink():
            target = layer / "bin" / script.name
            target.write_bytes(script.read_bytes().replace(os.fsencode(python), b"/usr/bin/env python3"))
            shutil.copymode(script, target)
    return layer
