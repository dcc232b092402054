"""The real embedded server, on the files that crashes and bad disks leave."""

import os
import shlex

import pytest
from typer.testing import CliRunner

from bot.cli import app
from config.settings import Settings
from storage import repair
from storage.backup import backup
from storage.connection import opened
from storage.store import key

ORDERS = [key("order", number) for number in range(3)]
UNFINISHED = (
    b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$10\r\n0123456789\r\n*1\r\n$4\r\nEXEC\r\n"
)
ALONE = b"*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$10\r\n0123456789\r\n"


@pytest.fixture
def embedded(tmp_path):
    settings = Settings(home=tmp_path / "my home")
    with opened(settings) as store:
        for name in ORDERS:
            store.transact(lambda tx, name=name: tx.set(name, b"kept"))
        repair.backup_folder(settings.home).mkdir()
        for age, name in enumerate(["new.gz", "old.gz"]):
            backup(store, file := repair.backup_folder(settings.home) / name)
            os.utime(file, (1e9 - age, 1e9 - age))
    return settings


@pytest.fixture
def log(embedded):
    return next((embedded.home / "store/data").glob("*.aof"))


@pytest.mark.parametrize(
    "tail",
    [
        bytes(200_000),
        UNFINISHED[:50],
        UNFINISHED[:-14],
        UNFINISHED[:50].ljust(len(UNFINISHED), b"\0"),
        ALONE[:-6] + bytes(6),
    ],
    ids=["zeros", "cut", "no EXEC", "cut, then zeros", "zeros inside the last value"],
)
def test_an_unfinished_write_is_cut_off_and_a_copy_is_kept(embedded, log, tail):
    log.write_bytes(spoilt := log.read_bytes() + tail)
    with opened(embedded) as store:
        assert store.redis.mget(*ORDERS, "half") == [b"kept"] * 3 + [None]
    assert [copy.read_bytes() for copy in (embedded.home / "store/repaired").iterdir()] == [spoilt]


@pytest.mark.parametrize("zeros", [0, 100])
def test_a_write_may_stop_at_any_byte(embedded, log, zeros):
    whole = log.read_bytes()
    for length in range(1, len(UNFINISHED)):
        log.write_bytes(whole + UNFINISHED[:length] + bytes(zeros))
        assert repair.cut_unfinished_write(log.parent) and log.read_bytes() == whole
    assert len(list((embedded.home / "store/repaired").iterdir())) == repair.COPIES_KEPT


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:100] + bytes(60) + data[160:],
        lambda data: data[:100] + bytes(60) + data[160:] + bytes(60),
        lambda data: data.replace(b"$4\r\nkept", b"$4000\r\nkept", 1),
    ],
    ids=["zeros in the middle", "and at the end", "a length that runs past the end"],
)
def test_other_damage_names_the_one_command_that_mends_it(embedded, log, spoil, monkeypatch):
    monkeypatch.setenv("SANSHENG_HOME", str(embedded.home))
    log.write_bytes(spoilt := spoil(log.read_bytes()))
    with pytest.raises(repair.DamagedStore) as damage, opened(embedded):
        pass
    program, *arguments = shlex.split(str(damage.value).splitlines()[-1])
    assert program == "sansheng" and arguments[-1].endswith("new.gz")

    (embedded.home / "junk.gz").write_text("Not a backup")
    refused = CliRunner().invoke(app, ["restore", str(embedded.home / "junk.gz")])
    assert "not a Sansheng backup" in str(refused.exception) and log.read_bytes() == spoilt
    assert CliRunner().invoke(app, arguments).exit_code == 0
    with opened(embedded) as store:
        assert store.redis.mget(*ORDERS) == [b"kept"] * 3
    assert [file.read_bytes() for file in embedded.home.glob("store/damaged-*/*.aof")] == [spoilt]
