"""Reading the release's files, and moving what they hold to another folder and another day."""

import gzip
import json
import re
import tarfile
from base64 import urlsafe_b64decode, urlsafe_b64encode
from io import BytesIO

FOLDER = "/RELEASE"
"""Stands in the data for the folder that held the home and the project."""
HOUR_S, DAY_S = 3600, 86400
LONGEST_LIFE_S = 200 * DAY_S
# Seconds or milliseconds. A step's epoch, in microseconds, must go on matching its compressed job.
MOMENT = re.compile(rb"(?<![\w.])(\d{10})(?=(?:\d{3})?(?!\w))")


def pack(path, files):
    with tarfile.open(path, "w:xz") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, BytesIO(data))


def unpack(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def moved(files, old, new, made_at, by_s=0):
    """The files with one folder for another, and with each time from `made_at` on later by `by_s`."""

    def later(found):
        at = int(found[1])
        return b"%d" % (at + by_s) if -HOUR_S < at - made_at < LONGEST_LIFE_S else found[1]

    def change(value):
        return MOMENT.sub(later, value).replace(str(old).encode(), str(new).encode())

    def move(name, data):
        if name.endswith(".aof"):
            return b"".join(_encoded(list(map(change, command))) for command in commands_in(data))
        if name.endswith(".gz"):
            return _changed_backup(data, change)
        return change(data) if name.endswith(".json") else data

    return {name: move(name, data) for name, data in files.items()}


def commands_in(log):
    """The commands in one of Valkey's append-only files, each a list of bytes."""
    stream = BytesIO(log)
    while line := stream.readline():
        yield [stream.read(int(stream.readline()[1:]) + 2)[:-2] for _ in range(int(line[1:]))]


def _encoded(command):
    return b"*%d\r\n" % len(command) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in command)


def _changed_backup(data, change):
    header, *entries = map(json.loads, gzip.decompress(data).splitlines())
    for entry in entries:
        entry["expires_at_ms"] = int(change(b"%d" % entry["expires_at_ms"]))
        entry["values"] = [urlsafe_b64encode(change(urlsafe_b64decode(v))).decode() for v in entry["values"]]
    lines = "".join(json.dumps(line) + "\n" for line in [header, *entries])
    return gzip.compress(lines.encode(), compresslevel=0, mtime=0)  # The archive compresses it better.
