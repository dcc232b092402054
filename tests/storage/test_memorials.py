import pytest

from storage import dockets
from storage.memorials import search
from storage.records.report import Memorial

TEXTS = {1: '修复登录页，见 C:\\app "v2"', 2: "Отчёт for the CAFÉ", 450: "登录 rate limit"}


@pytest.fixture
def archive(store):
    def fill(tx):
        for id in range(1, 451):
            owner = "telegram:7" if id < 3 else "telegram:77"
            text = f"# #{id} Work\n\nDelivered\n\n## The order\n\n{TEXTS.get(id, 'Sweep')}\n\n## 结果\n\nOK\n"
            memorial = Memorial(id=id, title="Work", status="delivered", closed_at=id, owner=owner, text=text)
            tx.put(dockets.MEMORIALS, id, memorial)
        tx.write(lambda pipe: pipe.zadd(dockets.CLOSED, {str(id): id for id in range(1, 451)}))

    store.transact(fill)
    return lambda query, **more: [each.id for each in search(store, query, **{"count": 3} | more)]


def test_every_word_must_appear_in_any_case_width_or_script(archive):
    assert archive("登录") == [450, 1]
    assert archive("登录，ＲＡＴＥ") == [450]
    assert archive("отчёт café") == [2]
    assert archive('c:\\APP "v2"') == archive("页，") == [1]
    assert archive("closed_at") == archive(".*") == []
    assert archive("order") == archive("结果") == archive("delivered") == []


def test_results_come_newest_first_in_pages_and_keep_to_their_owner(archive):
    assert archive("") == [450, 449, 448]
    assert archive("work", skip=448) == archive("", owner="telegram:7") == [2, 1]
