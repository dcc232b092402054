"""Renders the web board's Jinja templates. Every value has its keys masked, and is escaped or is Markdown."""

from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from bot.board.plan_changes import subtask_changes
from bot.markup import markdown_parser
from config.masking import mask
from config.settings import Settings, local_time
from config.text import shorten
from config.words import Words, dollars, words_for
from pipeline.rules.labels import state_label, subtask_label
from pipeline.rules.reports import tally

FOLDER = Path(__file__).parent
POLICY = "default-src 'none'; base-uri 'none'"


def render(
    template: str, settings: Settings, language: str, root: str | None = None, **values: object
) -> bytes:
    """`root` is the prefix of the board's URLs, or None for a page that is sent as a file."""
    words = words_for(language)
    return (
        _environment()
        .get_template(f"{template}.html")
        .render(
            values,
            root=root,
            language=language,
            t=words.line,
            label=partial(_label, words),
            duration=words.duration,
            cost=words.cost,
            tally=partial(tally, words),
            when=lambda at, form="%m-%d %H:%M": local_time(settings, at).strftime(form),
        )
        .encode(errors="replace")
    )


def prose(text: str) -> Markup:
    """A model's Markdown. HTML, links and images in it stay as they were typed."""
    return Markup(_markdown().render(mask(text)))


def phrase(text: str) -> Markup:
    """The same within a line: bold, italics and code, but no blocks."""
    return Markup(_markdown().renderInline(mask(text)))


def _masked(value: object) -> object:
    """Markup was masked piece by piece, as it was made."""
    return mask(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _label(words: Words, group: str, name: str) -> str:
    return words.line(f"{group}.{name}") if f"{group}.{name}" in words.templates else name


@cache
def _markdown() -> MarkdownIt:
    markdown = markdown_parser().disable(["link", "image"])
    markdown.add_render_rule("softbreak", lambda *_: "<br>")
    markdown.add_render_rule("table_open", lambda *_: '<div class="wide"><table>')
    markdown.add_render_rule("table_close", lambda *_: "</table></div>")
    # A model's headings rank below the page's own.
    markdown.add_render_rule("heading_open", lambda *_: "<h5>")
    markdown.add_render_rule("heading_close", lambda *_: "</h5>")
    # A cell's alignment would be an inline style, which the pages' policy forbids.
    for cell in ("th", "td"):
        markdown.add_render_rule(f"{cell}_open", lambda *_, cell=cell: f"<{cell}>")
    return markdown


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        finalize=_masked,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style = (FOLDER / "static" / "board.css").read_text(encoding="utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    environment.globals |= {
        "state_label": state_label,
        "subtask_label": subtask_label,
        "subtask_changes": subtask_changes,
        "file_style": Markup(style),
        "file_policy": f"{POLICY}; form-action 'none'; style-src 'sha256-{digest}'",
    }
    environment.filters |= {
        "prose": prose,
        "phrase": phrase,
        "shorten": shorten,
        "dollars": dollars,
        "grouped": "{:,}".format,
    }
    return environment
