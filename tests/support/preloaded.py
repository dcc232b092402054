"""Starts `sansheng` from a fork server that has already imported the libraries, which take three seconds.

Sansheng's own modules are imported anew at each start.
"""

import multiprocessing
import multiprocessing.connection
import os
import socket
import subprocess
import sys
from contextlib import suppress
from threading import Lock

LIBRARIES = ["anthropic", "jinja2", "markdown_it", "psutil", "pydantic", "redis", "rq", "telegram", "typer"]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(LIBRARIES)


class PreloadedProcess:
    """The part of `subprocess.Popen` that `Bot` uses. Both kinds of output are appended to `output`."""

    def __init__(self, arguments, env, cwd, output):
        self._arguments, self._polling = arguments, Lock()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = _context.Process(target=_run, args=(arguments, env, cwd, output, theirs))
            self._process.start()
            self.stdin = ours.makefile("wb")
        self.pid = self._process.pid

    @property
    def returncode(self):
        # The server reports an exit once, and a second reader would take it for 255.
        with self._polling:
            return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        return self.returncode


def _run(arguments, env, cwd, output, keyboard):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with keyboard, output.open("ab") as file:
        os.dup2(keyboard.fileno(), 0)
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["sansheng", *arguments]
    sys.dont_write_bytecode = False

    from bot.cli import main

    main()
