import logging
import stat

import pytest

from config import logs

log = logging.getLogger("pipeline.example")


@pytest.fixture
def logged(tmp_path):
    root = logging.getLogger()
    before = root.handlers[:]
    root.handlers.clear()
    logs.start(tmp_path, ["correct horse/battery", "x"], screen=False)
    yield lambda: logs.log_file(tmp_path).read_text(encoding="utf-8")
    root.handlers.pop().close()
    root.handlers[:] = before
    logging.captureWarnings(False)
    logging.raiseExceptions = True


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("POST https://api.telegram.org/bot{}/getUpdates", "7123456789:" + "Ab_-9" * 7),
        ("bad key {}.", "sk-ant-api03-" + "Qz1_" * 8),
        ("密钥{}无效", "sk-" + "0a" * 16),
        ("{{'Authorization': 'Bearer {}'}}", "t-g1044ghJRUIJJ5ZPPZMOHKWZISL33E4Q"),
        ("redis://:{}@host:6379/0", "p@ss"),
        ("https://oauth:{}@git.example/x.git", "hunter2"),
        ("wss://example/ws?fpid=1&access_key={}&service_id=3", "0123abcd"),
        ("remote: {} is revoked", "ghp_" + "a1" * 18),
    ],
)
def test_anything_shaped_like_a_token_is_redacted(template, secret):
    assert logs.redact(template.format(secret)) == template.format(logs.MASK)


def test_ordinary_text_is_left_alone():
    text = "task-scheduler-and-friends at 12:30, https://example.com:8080/a?x=1, git@host:me/x, " + "a1" * 20
    assert logs.redact(text) == text


def test_lines_name_the_edict_and_the_agent_and_hold_no_secret_even_in_a_traceback(logged, tmp_path):
    with logs.about(7, "gongbu"):
        try:
            raise ValueError("correct horse/battery, or correct%20horse%2Fbattery")
        except ValueError:
            log.exception("Refused %s", "correct horse/battery")
    log.info("Next: 下一步 \udc80")
    assert "[edict 7 gongbu] Refused [redacted]" in logged()
    assert "ValueError: [redacted], or [redacted]" in logged()
    assert "battery" not in logged()
    assert "Next: 下一步" in logged().splitlines()[-1]
    assert "edict" not in logged().splitlines()[-1]
    assert stat.S_IMODE(logs.log_file(tmp_path).stat().st_mode) == 0o600


def test_a_large_log_is_set_aside_and_writing_goes_on(logged, tmp_path):
    with logs.log_file(tmp_path).open("ab") as file:
        file.truncate(logs.LARGEST_LOG_BYTES + 1)
    logs.rotate(tmp_path)
    log.info("Afterwards")
    assert logged().endswith("Afterwards\n")
    assert len(logged()) < 200
    assert (tmp_path / "sansheng.log.1").exists()
