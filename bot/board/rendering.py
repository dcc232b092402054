"""Renders the web board's Jinja templates. Every value is escaped, but for what `prose` renders."""

from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from config.settings import Settings, local_time
from config.words import Words, dollars, words_for
from pipeline.scanners.keys import mask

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
            when=lambda at, form="%m-%d %H:%M": local_time(settings, at).strftime(form),
        )
        .encode(errors="replace")
    )


def prose(text: str) -> Markup:
    """A model's Markdown. HTML, links and images in it stay as they were typed."""
    return Markup(_markdown().render(text))


def _label(words: Words, group: str, name: str) -> str:
    return words.line(f"{group}.{name}") if f"{group}.{name}" in words.templates else name


@cache
def _markdown() -> MarkdownIt:
    markdown = MarkdownIt("js-default", {"breaks": True}).disable(["link", "image", "autolink", "reference"])
    # A cell's alignment would be an inline style, which the pages' policy forbids.
    for cell in ("th", "td"):
        markdown.add_render_rule(f"{cell}_open", lambda *_, cell=cell: f"<{cell}>")
    return markdown


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style = (FOLDER / "static" / "board.css").read_text(encoding="utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    environment.globals |= {
        "file_style": Markup(style),
        "file_policy": f"{POLICY}; form-action 'none'; style-src 'sha256-{digest}'",
    }
    environment.filters |= {"prose": prose, "dollars": dollars, "masked": mask, "grouped": "{:,}".format}
    return environment
