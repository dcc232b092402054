"""A watch's run: code reads its addresses, and taizi is asked only about what has changed (rule B16)."""

from difflib import unified_diff

from config.text import cut, one_line, shorten
from config.words import Text, join, markdown, plain
from pipeline.rules import breakers, gist, recovery
from pipeline.rules import events as ev
from pipeline.rules.turn import Told, Turn
from storage.records import forms, tasks
from storage.records.chat import Button, Say
from storage.records.docket import Step, Watch, WatchedAddress

ITEMS_SHOWN = 20
ITEMS_REMEMBERED = 3_000
NEWS_CHARS = 24_000
RESULT_CHARS = 3_000
EXCERPT_CHARS = 600
RETELL_AFTER_S = 86_400


def opened(turn: Turn[Watch]) -> None:
    """Read the addresses now, so that a wrong one is told at once and the first run has a baseline."""
    watch = turn.docket
    if not watch.sources:
        turn.say("watch.costs" if _searches(turn) else "watch.no_search")
    elif watch.topics and not _searches(turn):
        turn.say("watch.no_topics")
    if watch.sources or watch.briefing:
        run(turn)


def run(turn: Turn[Watch]) -> None:
    """A run that is still under way stands for this one too."""
    if not turn.docket.steps:
        watch = turn.docket
        _assign(turn, tasks.ReadSources() if watch.sources else tasks.JudgeNews(message=watch.message))


def closed(turn: Turn[Watch]) -> None:
    turn.revoke()
    turn.withdraw(lambda _: True)
    turn.docket.holds = {}


def read(turn: Turn[Watch], found: ev.SourcesRead) -> None:
    watch = turn.docket
    share = NEWS_CHARS // len(watch.sources)
    changes = {url: _compare(turn, url, reading) for url, reading in found.readings.items()}
    news = {url: cut(change, share) for url, change in changes.items() if change}
    if news or (watch.topics and _searches(turn)):
        _assign(turn, tasks.JudgeNews(message=watch.message, news=news))
    else:
        watch.failing = False
        _nothing_new(turn)


def answered(turn: Turn[Watch], form: forms.Form) -> None:
    watch = turn.docket
    turn.log("taizi", "watch", f"{watch.id}: {'news' if isinstance(form, forms.Prose) else 'nothing new'}")
    if isinstance(form, forms.Prose):
        watch.told, watch.told_at, watch.noted = shorten(form.text, RESULT_CHARS), turn.now, ""
        _tell(
            turn,
            join([_heading(turn, "watch.briefing" if watch.briefing else "watch.news"), markdown(form.text)]),
        )
        turn.effects.append(Told(watch.message, f"(watch {watch.id}) {form.text}"))
    else:
        assert isinstance(form, forms.NoNewsForm)
        watch.noted = shorten(form.state, RESULT_CHARS)
        _nothing_new(turn)
    watch.failing = False


def failed(turn: Turn[Watch], step: Step, fault: ev.Failed) -> None:
    if fault.kind == "breaker":
        breakers.wait_for_return(turn, step)
        return
    if fault.kind == "transient" and step.agent != "workshop":
        recovery.wait_out(turn, step)
        return
    watch, why = turn.docket, gist.explained(fault.detail)
    del watch.steps[step.id]
    if isinstance(step.task, tasks.JudgeNews) and step.task.news:
        # The change has been marked as seen, so this is the only chance to tell it.
        excerpt = shorten(
            "\n".join(f"{url}\n{change}" for url, change in step.task.news.items()), EXCERPT_CHARS
        )
        _tell(turn, join([turn.words("watch.unjudged", id=watch.id, why=why), plain(excerpt)]))
    elif not watch.failing:
        _tell(turn, turn.words("watch.failed", id=watch.id, why=why))
    watch.failing = True


def _assign(turn: Turn[Watch], task: tasks.ReadSources | tasks.JudgeNews) -> None:
    turn.assign("workshop" if isinstance(task, tasks.ReadSources) else "taizi", task)


def _searches(turn: Turn[Watch]) -> bool:
    return turn.settings.search.provider != "none"


def _compare(turn: Turn[Watch], url: str, reading: ev.Reading) -> str:
    """Remember what the address holds now, and return what is new in it."""
    source = turn.docket.sources[url]
    if isinstance(reading, ev.PageRead) and source.items is not None:
        reading = ev.Unreadable(turn.words.line("watch.not_a_feed", url=url))
    if isinstance(reading, ev.Unreadable):
        _could_not_read(turn, source, reading.why)
        return ""
    # What a watch finds at first is no news, unless it was not there before.
    quiet = not (source.digest or source.fault or turn.docket.briefing)
    source.fault, source.fault_told = "", False
    match reading:
        case ev.PageRead(digest, text, whole):
            change = _changed_lines(source.text, text)
            if not whole and not source.digest:
                turn.say("watch.long_page", url=url, count=len(text))
            source.digest, source.text = digest, text
        case ev.FeedRead(digest, items):
            change = _new_items(items, set(source.items or []))
            source.digest = digest
            source.items = list(dict.fromkeys([*items, *(source.items or [])]))[:ITEMS_REMEMBERED]
        case _:
            change = ""
    return "" if quiet else change


def _could_not_read(turn: Turn[Watch], source: WatchedAddress, why: str) -> None:
    """Told once until it works again, and at most once a day for a site that comes and goes."""
    source.fault = why
    if not source.fault_told and turn.now - source.fault_told_at > RETELL_AFTER_S:
        source.fault_told, source.fault_told_at = True, turn.now
        _tell(turn, turn.words("watch.unreadable", id=turn.docket.id, why=shorten(why, 300)))


def _changed_lines(old: str, new: str) -> str:
    lines = list(unified_diff(old.splitlines(), new.splitlines(), n=2, lineterm=""))[2:]
    return "\n".join("…" if line.startswith("@@") else line for line in lines)


def _new_items(items: dict[str, str], seen: set[str]) -> str:
    new = [text for id, text in items.items() if id not in seen]
    more = [f"[{len(new) - ITEMS_SHOWN} more new items are left out]"] * (len(new) > ITEMS_SHOWN)
    return "\n\n".join([*new[:ITEMS_SHOWN], *more])


def _nothing_new(turn: Turn[Watch]) -> None:
    """A briefing is expected, so its absence would look like a fault."""
    if turn.docket.briefing:
        faults = [
            plain(shorten(source.fault, 200)) for source in turn.docket.sources.values() if source.fault
        ]
        _tell(turn, join([turn.words("watch.nothing_new", id=turn.docket.id), *faults]))


def _heading(turn: Turn[Watch], key: str) -> Text:
    return turn.words(key, id=turn.docket.id, text=one_line(turn.docket.message.text))


def _tell(turn: Turn[Watch], text: Text) -> None:
    stop = Button(label=turn.words.line("watch.stop"), command=f"/watch remove {turn.docket.id}")
    turn.post(Say(text=text, buttons=[stop]))
