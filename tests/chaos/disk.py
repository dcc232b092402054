"""A small filesystem that only the run can see, and so may fill."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

SIZE = "1g"
UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
INSIDE = "CHAOS_HAS_ITS_OWN_MOUNTS"
TOP_UP_S = 0.1


def enter_own_mounts():
    """Start this program again in a mount namespace of its own. False where the system allows none."""
    if os.environ.pop(INSIDE, None):
        return True
    with suppress(FileNotFoundError):
        if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0:
            os.execvpe(UNSHARE[0], [*UNSHARE, sys.executable, *sys.orig_argv[1:]], os.environ | {INSIDE: "1"})
    return False


@contextmanager
def small_disk(folder):
    """Only after `enter_own_mounts`."""
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "chaos", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def keep_full(folder, seconds, meanwhile):
    """Take all the room on the disk mounted at `folder`, and whatever is freed, for this long."""
    assert folder.is_mount(), "Only the run's own disk may be filled"
    ballast, end = folder / "ballast", time.monotonic() + seconds
    try:
        with ballast.open("wb") as file:
            while time.monotonic() < end:
                room = os.statvfs(folder)
                # The bot may have taken some of the room since, or there may be none.
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), ballast.stat().st_size, room.f_bavail * room.f_frsize)
                meanwhile()
                time.sleep(TOP_UP_S)
    finally:
        ballast.unlink()
