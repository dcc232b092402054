from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bot.channels.feishu.rendering import wire_bytes
from bot.channels.protocol import Page, Traits
from bot.channels.segments import text_of, utf8_length
from bot.channels.styling import styled
from bot.channels.telegram.rendering import measure
from bot.gateway import layout
from config.words import flatten, own, words_for
from storage.records.chat import Button, Say
from tests.support.bare_channel import awkward_texts, solid

WORDS = words_for("en")
BUTTONS = [Button(label="Yes", command="/decide 7 1"), Button(label="No", command="/decide 7 2")]
small_platforms = st.builds(
    Traits,
    text_limit=st.integers(16, 200),
    file_limit=st.just(10**6),
    measure=st.sampled_from([measure, wire_bytes, utf8_length]),
    styled_runs=st.sampled_from([None, 4]),
    buttons=st.booleans(),
    buttons_need_setup=st.booleans(),
)


def shown(pages):
    return solid("".join(text_of(page.segments) for page in pages))


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(awkward_texts, small_platforms)
def test_a_question_and_its_outcome_arrive_whole_within_any_platforms_limits(text, traits):
    assume(text_of(styled(text)).strip())
    say = Say(text=text, buttons=BUTTONS, decision=7)
    parts = layout.parts(say, traits, WORDS)
    pages = [part for part in parts if isinstance(part, Page)]
    settled = layout.settled(say, own("It is settled."), traits, WORDS)

    for page in pages + settled:
        assert text_of(page.segments).strip() and traits.measure(text_of(page.segments)) <= traits.text_limit
    assert [list(page.buttons) for page in pages] == [[]] * (len(pages) - 1) + [BUTTONS * traits.buttons]
    assert shown(settled).endswith("Itissettled.")
    assert shown(pages).endswith("/decide71") == (not traits.buttons or traits.buttons_need_setup)
    if pages == parts:
        whole = solid(text_of(styled(text)))
        assert shown(pages).startswith(whole) and shown(pages[:-1] + settled).startswith(whole)
    else:
        assert parts[0].data.decode() == flatten(text)


def test_without_buttons_each_is_a_line_to_type_that_says_nothing_twice():
    buttons = [Button(label="Details", command="/page 1"), Button(label="/status", command="/status")]
    (page,) = layout.parts(Say(text=own("Hm."), buttons=buttons), Traits(100, 0, buttons=False), WORDS)
    assert text_of(page.segments) == "Hm.\n\nDetails: /page 1\n/status"


def test_without_buttons_a_command_that_the_text_already_gives_is_not_repeated():
    buttons = [Button(label="Weekly", command="/templates weekly"), Button(label="#1", command="/status 1")]
    say = Say(text=own("/templates weekly · Weekly\n/status 12 · #12"), buttons=buttons)
    (page,) = layout.parts(say, Traits(text_limit=200, file_limit=1, buttons=False), WORDS)
    assert text_of(page.segments) == flatten(say.text) + "\n\n#1: /status 1"
