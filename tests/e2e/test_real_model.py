"""A real llama.cpp serves a model that is far too small for the work. Each order must still end in the chat.

It needs micromamba, and keeps about 1 GB of downloads in pytest's cache.
"""

import re
import shutil
import subprocess
import sys
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from pipeline.agents import fitness
from storage import dockets
from tests.support.model_steps import changed
from tests.support.ports import free_port
from tests.support.process import Bot
from tests.support.waiting import until

pytestmark = [pytest.mark.downloads, pytest.mark.heavy, pytest.mark.timeout(3600)]

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
WINDOW = 8192
PATHS = {"anthropic": "", "openai-chat": "/v1"}
ORDERS = {
    "message": "Please write a poem about tea into tea.txt",
    "direct": "/direct gongbu Write add.py, which adds two numbers",
    "edict": "/edict Write hello.txt with a greeting",
}
ENDING = re.compile(r"Make it an edict|Treat it as|Answer in my own|Cancel the edict|#1 (delivered|failed)")
FAULT = re.compile(r"failed \((broken|transient|credentials)\)|<tool_call>")


@pytest.fixture(scope="module")
def installed(pytestconfig):
    """The command that starts the server."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    folder = pytestconfig.cache.mkdir("llama-cpp")
    server, weights, python = (
        folder / "env/bin/llama-server",
        folder / "model.gguf",
        folder / "venv/bin/python",
    )
    if not server.exists():
        create = ["micromamba", "create", "-qy", "-p", folder / "env", "-c", "conda-forge"]
        subprocess.run([*create, "llama.cpp=*=cpu*" if sys.platform == "linux" else "llama.cpp"], check=True)
    if not weights.exists():
        venv.create(folder / "venv", with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "gguf", "huggingface_hub"], check=True)
        converter = Path(__file__).parents[1] / "support/to_gguf.py"
        subprocess.run([python, "-I", converter, MODEL, folder / "partial.gguf"], check=True)
        (folder / "partial.gguf").rename(weights)
    return [server, "--model", weights, "--jinja", "--threads", "1", "--parallel", "1", "--seed", "1"]


@contextmanager
def serving(command, window):
    def is_up():
        assert server.poll() is None, "llama-server has exited"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health", trust_env=False).is_success

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(window), "--log-disable"]
    with subprocess.Popen([*command, *options]) as server:
        try:
            until(is_up, 120)
            yield url
        finally:
            server.kill()


@pytest.fixture(scope="module")
def url(installed):
    with serving(installed, WINDOW) as url:
        yield url


def section(url, api):
    return {
        "api": api,
        "base_url": url + PATHS[api],
        "name": "smollm2",
        "context_tokens": WINDOW,
        "max_tokens": 64,
    }


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_every_order_ends_in_the_chat_and_none_is_proved(url, api, order, tmp_path):
    with Bot(tmp_path / "home", model=section(url, api), limits={"turns": 4}).start().ready() as bot:
        bot.type(order)
        bot.until(lambda: ENDING.search(bot.output), 1500)
        with bot.store() as store:
            edict = store.get(dockets.EDICTS, 1)
        print(bot.output)
        assert edict is None or not edict.open or edict.questions
        assert not (edict and edict.report and edict.report.proof == "proved")
        assert "Traceback" not in bot.log and not FAULT.search(bot.output + bot.log)


@pytest.mark.parametrize("api", PATHS)
def test_doctor_gets_through_its_tool_loop_and_finds_the_window_too_small(url, api, settings):
    settings = changed(settings, model=section(url, api))
    assert fitness.tool_loop(settings, "gongbu") in (True, False)
    assert fitness.window_fault(settings, "gongbu").cause == "small_window"
