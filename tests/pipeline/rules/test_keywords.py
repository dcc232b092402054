import pytest

from pipeline.rules.keywords import Keywords, scores


@pytest.mark.parametrize(
    ("query", "text", "found"),
    [
        ("What did we decide about pricing?", "The PRICES are set", True),
        ("policies", "our policy", True),
        ("logs", "the log", True),
        ("我们定价的事怎么说的", "最后的定价是每月 29 元", True),
        ("茶", "喝绿茶", True),
        ("ＡＰＩ", "调用api接口", True),
        ("café", "CAFE\u0301", True),
        ("art", "start", False),
        ("what was the", "what was the plan", False),
        (".* (", "anything", False),
    ],
)
def test_words_match_as_people_write_them(query, text, found):
    assert bool(Keywords(query).found_in(text)) is found


def test_a_rare_term_outweighs_a_common_one():
    keywords = Keywords("report Lisbon")
    common, *_, rare = scores([keywords.found_in(text) for text in ["report"] * 5 + ["Lisbon"]])
    assert rare > common


def test_an_excerpt_holds_the_match_and_what_follows_it_wherever_it_lies():
    for padding in range(0, 400, 7):
        text = "x" * padding + " the price is then set at $29 " + "y" * 900
        excerpt = Keywords("pricing").excerpt(text)
        assert "price is then set at $29" in excerpt and len(excerpt) < 400
