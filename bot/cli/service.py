"""`sansheng service`: a systemd unit or a launchd agent, so that the bot outlives a login."""

import getpass
import os
import plistlib
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from config.loading import FALLBACKS, MISCONFIGURED, PREFIX, load_settings
from config.words import words_for

LABEL = "local.sansheng"
STOP_S = 30


@dataclass(frozen=True)
class ServiceCommand:
    command: list[str]
    home: Path
    path: str
    """PATH as the owner has it, since a service's own is too bare to find git, gh or a toolchain."""

    @property
    def environment(self) -> dict[str, str]:
        return {"SANSHENG_HOME": str(self.home), "PATH": self.path, "PYTHONUNBUFFERED": "1"}


@dataclass(frozen=True)
class ServiceFile:
    file: Path
    text: str
    start: list[str]
    logs: str
    note: str
    """The key of the words that say how long it lives."""


def service(print_only: bool = False) -> int:
    settings = load_settings()
    words = words_for(settings.language)
    launch = ServiceCommand(
        # Not resolved: a virtual environment is found through the link.
        command=[str(Path(sys.executable).with_name("sansheng")), "run"],
        home=settings.home.absolute(),
        path=os.environ.get("PATH", os.defpath),
    )
    unit = launchd(launch) if sys.platform == "darwin" else systemd(launch, system=os.geteuid() == 0)
    if print_only:
        print(unit.text, end="")
        return 0
    if not settings.channels():
        print(words.line("service.no_channel"), file=sys.stderr)
        return MISCONFIGURED
    try:
        unit.file.parent.mkdir(parents=True, exist_ok=True)
        unit.file.write_text(unit.text, encoding="utf-8")
    except OSError as error:
        print(
            words.line("service.unwritable", file=str(unit.file), cause=str(error.strerror)),
            file=sys.stderr,
        )
        return 1
    start = "\n".join(f"  {line}" for line in unit.start)
    print(words.line("service.written", file=str(unit.file), start=start, logs=unit.logs))
    print(words.line(unit.note))
    if passing := sorted(filter(_is_setting, os.environ)):
        print(words.line("service.environment", names=", ".join(passing)))
    return 0


def systemd(launch: ServiceCommand, *, system: bool) -> ServiceFile:
    lines = [
        "[Unit]",
        "Description=Sansheng",
        *(["Wants=network-online.target", "After=network-online.target"] if system else []),
        "",
        "[Service]",
        # Without User=, a system service gets no HOME, and git no credentials.
        *(["User=root"] if system else []),
        "ExecStart=" + " ".join(map(_quoted, launch.command)),
        *("Environment=" + _quoted(f"{name}={value}") for name, value in launch.environment.items()),
        "Restart=on-failure",
        "RestartSec=5",
        f"RestartPreventExitStatus={MISCONFIGURED}",
        "# Only the supervisor gets SIGTERM: it stops the workers first and the store last.",
        "KillMode=mixed",
        f"TimeoutStopSec={STOP_S}",
        "",
        "[Install]",
        "WantedBy=" + ("multi-user.target" if system else "default.target"),
        "",
    ]
    scope = "" if system else " --user"
    own_settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return ServiceFile(
        file=(Path("/etc/systemd/system") if system else own_settings / "systemd/user") / "sansheng.service",
        text="\n".join(lines),
        start=[
            f"systemctl{scope} daemon-reload",
            f"systemctl{scope} enable --now sansheng",
            *([] if system else [f"loginctl enable-linger {shlex.quote(getpass.getuser())}"]),
        ],
        logs=f"journalctl{scope} -u sansheng -f",
        note="service.as_root" if system else "service.linger",
    )


def launchd(launch: ServiceCommand) -> ServiceFile:
    file, log = Path.home() / f"Library/LaunchAgents/{LABEL}.plist", launch.home / "service.log"
    agent = {
        "Label": LABEL,
        "ProgramArguments": launch.command,
        "EnvironmentVariables": launch.environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": STOP_S,
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    return ServiceFile(
        file=file,
        text=plistlib.dumps(agent).decode(),
        start=[f"launchctl bootstrap gui/{os.getuid()} {shlex.quote(str(file))}"],
        logs=f"tail -f {shlex.quote(str(log))}",
        note="service.desktop",
    )


def _quoted(text: str) -> str:
    """One word of a unit file, in which `%` would start a specifier."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'


def _is_setting(name: str) -> bool:
    ours = name.startswith(PREFIX) and name != "SANSHENG_HOME"
    return ours or name.upper() in (*FALLBACKS.values(), "HTTPS_PROXY", "ALL_PROXY")
