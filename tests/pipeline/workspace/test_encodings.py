"""Text files are read, searched and changed in their own encoding, and keep their line ends."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.decoding import decode, is_text
from pipeline.workspace import WorkspaceError
from pipeline.workspace.text_file import TextFile

CHINESE = ["计算订单的总价", "北京和上海的销量", "请检查文件是否存在", "客户已经付款"]
UNICODE = [*CHINESE, "ok ✅", "Größe", "form\x0cfeed", "a\u2028b"]
PHRASES = {
    "utf-8": UNICODE,
    "utf-8-sig": UNICODE,
    "utf-16-le": UNICODE,
    "utf-16-be": UNICODE,
    "gbk": CHINESE,
    "big5": ["計算訂單的總價", "台北和高雄的銷量", "請檢查檔案是否存在", "客戶已經付款"],
    "cp932": ["合計を計算する", "これはサンプルのデータです", "ファイルを確認してください"],
    "cp1251": ["Считаем общую сумму", "Проверьте этот файл", "Заказ уже оплачен"],
    "cp1252": ["Le garçon a mangé", "Größe der Straße", "Price: €5 – “cheap”"],
}


def saved(text, codec):
    return ("\ufeff" * codec.startswith("utf-16") + text).encode(codec)


@pytest.mark.parametrize("codec", PHRASES)
@settings(max_examples=30, derandomize=True, deadline=None)
@given(data=st.data())
def test_reading_editing_and_writing_change_only_what_was_edited(codec, data):
    phrase = st.sampled_from(PHRASES[codec])
    ends = data.draw(st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]]))
    rows = data.draw(st.lists(st.tuples(phrase, st.sampled_from(ends)), min_size=2, max_size=8))
    lines = [f"v{number} = 1  # {words}{end}" for number, (words, end) in enumerate(rows)]
    last = data.draw(st.sampled_from(["", "no line end"]))
    text, at = "".join(lines) + last, data.draw(st.integers(0, len(lines) - 1))
    file, added, end = TextFile("a.py", saved(text, codec)), data.draw(phrase), rows[at][1]

    def as_typed(text):
        return text.replace("\r\n", "\n").replace("\r", "\n")

    assert decode(saved(text, codec)).text == text and is_text(saved(text, codec))
    assert file.rewrite(as_typed(text)) == file.rewrite(text) == saved(text, codec)
    expected = text.replace(f"v{at} = 1", f"# {added}{end}v{at} = 2")
    assert file.replace(f"v{at} = 1", f"# {added}\nv{at} = 2") == saved(expected, codec)
    two_lines = "".join(lines[:2])
    assert file.replace(as_typed(two_lines), as_typed(two_lines) + "# ") == saved(
        text.replace(two_lines, two_lines + "# "), codec
    )
    if len(ends) == 1:
        assert file.rewrite(as_typed(expected)) == saved(expected, codec)


def test_bytes_that_an_encoding_would_spell_otherwise_stay_as_they_were():
    second_spelling = b"\x87\x90"
    data = "// これはサンプルのデータです ".encode("cp932") + second_spelling + b"\nx = 1\n"
    assert data.decode("cp932").encode("cp932") != data
    assert TextFile("a.c", data).replace("x = 1", "x = 2") == data.replace(b"= 1", b"= 2")
    assert TextFile("a.c", data).rewrite(decode(data).text + "y\n") == data + b"y\n"


def test_a_character_that_the_encoding_lacks_is_refused_and_ascii_takes_any(enter):
    files, source = enter().files, "# 计算总价\nx = 1\n".encode("gbk")
    files.write_bytes("a.py", source)
    for change in (lambda: files.edit("a.py", "1", "'😀'"), lambda: files.write("a.py", "😀")):
        with pytest.raises(WorkspaceError, match="saved as gbk, which has no '😀'"):
            change()
    assert files.read_bytes("a.py") == source
    files.write("b.py", "x = 1\n")
    files.edit("b.py", "1", "'é😀'")
    assert files.read_bytes("b.py") == "x = 'é😀'\n".encode()


def test_writing_over_a_windows_file_keeps_its_mark_and_line_ends(enter):
    files = enter().files
    files.write_bytes("a.csv", b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert files.read("a.csv", numbered=True) == "1│one\r\n2│two\r\n"
    files.write("a.csv", "one\n二\nthree\n")
    assert files.read_bytes("a.csv") == "\ufeffone\r\n二\r\nthree\r\n".encode()


def test_what_excel_saves_is_read_and_searched(enter, mode):
    files = enter(mode).files
    files.write_bytes("gbk.csv", "城市,销量\r\n北京,12\r\n".encode("gbk"))
    files.write_bytes("unicode.txt", "城市\t销量\r\n北京\t12\r\n".encode("utf-16"))
    assert files.read("gbk.csv") == files.read("unicode.txt").replace("\t", ",") == "城市,销量\r\n北京,12\r\n"
    assert files.search("北京.12$") == "gbk.csv:2:北京,12\nunicode.txt:2:北京\t12\n"
