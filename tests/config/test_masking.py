import pytest

from config.masking import mask
from config.text import one_line
from tests.support.keys import KEYS, noise

HEADER, FOOTER = (f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END"))
BODY = [noise(64), noise(64)[::-1], "Qx7w"]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", " ", "\\n", "\n+    ", '\\n" +\n  "'])
def test_every_line_of_a_private_key_is_masked_however_it_is_written(line_break):
    assert mask(line_break.join([HEADER, *BODY, FOOTER])) == f"-----B…[masked]{line_break}{FOOTER}"


def test_the_words_after_an_unfinished_private_key_stay():
    assert mask(f"{HEADER}\n{BODY[0]}\nrm /tmp/a now") == "-----B…[masked]\nrm /tmp/a now"


def test_shortening_leaves_no_part_of_a_key():
    key = KEYS["stripe"]
    assert not any(key[:9] in one_line(f"Use {key} here", limit) for limit in range(2, 60))
