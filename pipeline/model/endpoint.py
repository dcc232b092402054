"""An agent's model settings, resolved: which wire format, address, key and model its calls use."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from config.roles import AgentId
from config.settings import Settings
from config.words import Words, words_for

ANTHROPIC_URL = "https://api.anthropic.com"


@dataclass(frozen=True)
class Endpoint:
    api: str
    """The wire format, as named in `client.FORMATS`."""
    url: str
    key: str | None = field(repr=False)
    key_header: str
    model: str
    effort: str | None
    words: Words = field(repr=False)
    """The language in which errors are worded."""
    url_setting: str
    key_setting: str
    model_setting: str
    """The settings to name when the address, the key or the model is wrong."""


def endpoint_of(settings: Settings, agent: AgentId) -> Endpoint:
    """The main key serves an agent with an address of its own only if that is on the main host."""
    own = settings.agent(agent)
    main_url = settings.model.base_url or ANTHROPIC_URL
    url = own.base_url or main_url
    shares_key = not own.api_key and _host(url) == _host(main_url)
    key = settings.model.api_key if shares_key else own.api_key
    return Endpoint(
        api="anthropic",
        url=url,
        key=key.get_secret_value().strip() if key else None,
        key_header=settings.model.key_header,
        model=settings.model_of(agent),
        effort=own.effort,
        words=words_for(settings.language),
        url_setting=f"agents.{agent}.base_url" if own.base_url else "model.base_url",
        key_setting="model.api_key" if shares_key else f"agents.{agent}.api_key",
        model_setting=f"agents.{agent}.model" if own.model or not settings.model.name else "model.name",
    )


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def takes_images(settings: Settings, agent: AgentId) -> bool:
    chosen = settings.model.images
    return is_claude(settings.model_of(agent)) if chosen is None else chosen


def _host(url: str) -> tuple[str, str | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname
