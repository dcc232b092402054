"""A real Redis and a real S3 server on loopback, as an owner with several machines would run them."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.waiting import until

PROGRAMS = ("redis-server", "rclone")


def install(folder):
    """Returns the folder that holds `PROGRAMS`. They come from conda-forge: `serve s3` needs rclone 1.65."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, to install Redis and rclone")
    subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *PROGRAMS], check=True)
    return folder / "bin"


class Service:
    """Keeps its data in `folder`, and its port from one start to the next."""

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    @contextmanager
    def _running(self, program, *arguments):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder.parent)}
        with subprocess.Popen([self.programs / program, *arguments], cwd=self.folder, env=env) as process:
            try:
                until(lambda: process.poll() is not None or self._listens())
                assert process.poll() is None, f"{program} did not start"
                yield
            finally:
                process.kill()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class RedisService(Service):
    @property
    def config(self):
        return {"url": f"redis://:dummy-password@127.0.0.1:{self.port}/0"}

    def running(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass dummy-password --appendonly yes"
        return self._running("redis-server", *options.split())


class S3Service(Service):
    """It checks signatures, and keeps each object as a file."""

    @property
    def config(self):
        keys = {"access_key": "dummy-access", "secret_key": "dummy-secret"}
        return {"url": f"http://127.0.0.1:{self.port}", "bucket": "court", **keys}

    def running(self):
        (self.folder / "court").mkdir(exist_ok=True)
        options = f"serve s3 . --addr 127.0.0.1:{self.port} --auth-key dummy-access,dummy-secret"
        return self._running("rclone", *options.split())

    def objects(self):
        return [path.read_bytes() for path in (self.folder / "court/sansheng").glob("*")]
