import re
import signal

import httpx
import pytest

from tests.support.board import Html
from tests.support.process import Bot


@pytest.mark.slow
def test_the_demo_runs_unattended_fills_the_board_and_leaves_only_its_files(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("demo")
    with Bot(tmp_path_factory.mktemp("own"), env={"TMPDIR": str(scratch)}) as demo:
        demo.preloaded = False
        owners_files = set(demo.home.iterdir())
        demo.start("demo", "--board")
        link = demo.until(lambda: re.search(r"(http://\S+)/login/\w+", demo.output), timeout=170)
        assert demo.output.startswith("This is a demo. The model is scripted")
        assert "vetoed the plan (3/3)" in demo.output and "#1 delivered" in demo.output

        with httpx.Client(base_url=link[1], verify=False, timeout=60) as web:
            assert "CSV to Markdown" in Html(web.post(link[0], follow_redirects=True).text)["recent"]
            page = Html(web.get("/edicts/1").text)
            assert "3 passed" in page["evidence"] and "T3 · libu done" in page["graph"]
            assert "scripted-demo" in web.get("/officials").text
            assert "link is in the terminal" in web.post("/logout", follow_redirects=True).text
            again = demo.until(lambda: re.search(r"logs you in again.*\s+(http://\S+)", demo.output))
            assert web.post(again[1], follow_redirects=True).status_code == 200

        assert demo.stop(signal.SIGINT) == 0
        assert set(demo.home.iterdir()) == owners_files
    (home,) = scratch.glob("sansheng-*")
    assert {str(path.relative_to(home)) for path in home.rglob("*")} == {
        "files",
        *(f"files/{name}" for name in ("csv2md.py", "test_csv2md.py", "sample.csv", "README.md")),
    }
