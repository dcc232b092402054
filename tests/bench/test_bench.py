"""The benchmarks' own arithmetic. The benchmarks are never run as tests."""

import pytest

from tests.bench.__main__ import chosen
from tests.bench.caching import PromptCache
from tests.bench.figures import Figure, p95

MARK = {"cache_control": {"type": "ephemeral"}}


def body(*said, model="one", tool="run", **more):
    return {
        "model": model,
        "tools": [{"name": tool}],
        "system": [{"type": "text", "text": "s" * 1000} | MARK],
        "messages": [{"role": "user", "content": text * 1000} for text in said],
        **more,
    }


@pytest.mark.parametrize(
    ("first", "second", "share"),
    [
        (body("a"), body("b"), 1 / 2),
        (body("a"), body("a", "b", **MARK), 1 / 3),
        (body("a", **MARK), body("a", "b", **MARK), 2 / 3),
        (body("a", **MARK), body("a", "b"), 1 / 3),
        (body("a"), body("a", model="other"), 0),
        (body("a"), body("a", tool="other"), 0),
    ],
)
def test_only_an_unchanged_prefix_that_ended_at_a_breakpoint_is_cacheable(first, second, share):
    cache = PromptCache()
    assert cache.share(first) == 0
    assert cache.share(second) == pytest.approx(share, abs=0.01)


def test_a_figure_is_judged_against_its_limit_or_its_baseline():
    assert Figure("A", 0.02, "ms", 0.008, "bare", times=3).row()[1:4] == [
        "20.0 ms (2.50 times)",
        "3 times",
        "yes",
    ]
    assert Figure("A", 161e6, "MB", 1e8, "bare", at_most=160e6).row()[1:4] == ["161 MB", "160 MB", "**no**"]
    assert p95(range(1, 101)) == 95


def test_an_unknown_benchmark_is_named_beside_the_known_ones(capsys):
    with pytest.raises(SystemExit):
        chosen(["tlak"])
    assert "no benchmark tlak; choose from talk" in capsys.readouterr().err
