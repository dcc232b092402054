import plistlib
import shutil
import subprocess
from pathlib import Path

import pytest

from bot.cli.service import ServiceCommand, launchd, service, systemd

AWKWARD = '/srv/三省 100% "$HOME" a\\b & <c>'


def test_a_unit_quotes_an_awkward_home():
    unit = systemd(ServiceCommand(["/opt/my bot/sansheng", "run"], Path(AWKWARD), "/bin"), system=False)
    assert 'ExecStart="/opt/my bot/sansheng" "run"\n' in unit.text
    assert 'Environment="SANSHENG_HOME=/srv/三省 100%% \\"$HOME\\" a\\\\b & <c>"\n' in unit.text
    assert any("enable-linger" in line for line in unit.start)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("system", [True, False])
def test_systemd_accepts_the_unit(tmp_path, system):
    program = tmp_path / "my 100% 三省"
    program.touch(0o755)
    unit = tmp_path / "sansheng.service"
    unit.write_text(systemd(ServiceCommand([str(program), "run"], Path(AWKWARD), "/bin"), system=system).text)
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_a_launch_agent_keeps_an_awkward_home():
    agent = plistlib.loads(
        launchd(ServiceCommand(["/opt/sansheng", "run"], Path(AWKWARD), "/bin")).text.encode()
    )
    assert agent["EnvironmentVariables"]["SANSHENG_HOME"] == AWKWARD
    assert agent["ProgramArguments"] == ["/opt/sansheng", "run"]


def test_service_writes_a_file_with_no_secret_once_a_channel_is_set(config, tmp_path, monkeypatch, capsys):
    # Root's unit would land in the real /etc.
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert service() == 2
    monkeypatch.setenv("SANSHENG_TELEGRAM__TOKEN", "1:secret")
    assert service() == 0
    [file] = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert str(config.parent) in file.read_text() and "1:secret" not in file.read_text()
    assert "will not see SANSHENG_TELEGRAM__TOKEN" in capsys.readouterr().out
