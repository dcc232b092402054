import os
import shutil
import subprocess

import pytest


@pytest.fixture
def play(tmp_path):
    """Writes files and runs a command among them. The test is skipped if the program is not installed."""

    def play(files, command, **env):
        if not shutil.which(command.split()[0]):
            pytest.skip(f"{command.split()[0]} is not installed.")
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | env
        done = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.stdout.replace(f"{tmp_path}/", "")

    return play
