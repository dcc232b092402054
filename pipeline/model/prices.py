"""Model prices in dollars, and context windows in tokens."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from config.settings import Price, Settings
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# The usual models, which older releases of genai-prices lack. Each reads a million tokens.
SHIPPED = {
    "claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.1),
    "claude-opus-5-6": Price(input=4, output=20, cache_read=0.2),
}
# Haiku's lower tier, so that the default models need none of genai-prices' data in memory.
HAIKU, HAIKU_PRICE, HAIKU_TIER_TOKENS = "claude-haiku-5-5", Price(input=0.1, output=0.5), 100_000
SHIPPED_WINDOW = 1_000_000
UNKNOWN_WINDOW = 128_000
# For a price that names no cache rates, as multiples of its input rate.
CACHE_READ = 0.1
CACHE_WRITE = 1.25
SEARCH_USD = 0.01


def cost(endpoint: Endpoint, usage: Usage) -> float | None:
    """Dollars for the tokens, or None for a model with no known price. Searches cost `SEARCH_USD` besides."""
    model = endpoint.model
    price = endpoint.prices.get(model)
    if price is None and (usage.usd is not None or endpoint.self_hosted):
        return usage.usd
    price = price or _shipped(model)
    if price is None and model == HAIKU and usage.tokens <= HAIKU_TIER_TOKENS:
        price = HAIKU_PRICE
    if price is None:
        listed = _listing(model, endpoint.url, usage)
        return float(listed.total_price) if listed else None
    read = price.input * CACHE_READ if price.cache_read is None else price.cache_read
    write = price.input * CACHE_WRITE if price.cache_write is None else price.cache_write
    fresh = usage.input * price.input + usage.output * price.output
    return (fresh + usage.cache_read * read + usage.cache_write * write) / 1_000_000


def is_priced(endpoint: Endpoint) -> bool:
    return cost(endpoint, Usage()) is not None


def priced_names(settings: Settings) -> list[str]:
    """The owner's own models and Anthropic's, for suggesting what a mistyped name meant."""
    from genai_prices.data_snapshot import get_snapshot

    anthropic = next(provider for provider in get_snapshot().providers if provider.id == "anthropic")
    return sorted({*settings.prices, *SHIPPED, *(model.id for model in anthropic.models)})


def window(endpoint: Endpoint) -> int:
    if endpoint.context_tokens:
        return endpoint.context_tokens
    if _shipped(endpoint.model) or endpoint.model == HAIKU:
        return SHIPPED_WINDOW
    # What a model can take says nothing of what the owner's own server was started with.
    listed = None if endpoint.self_hosted else _listed_window(endpoint.model, endpoint.url)
    return listed or (endpoint.preset and endpoint.preset.context_tokens) or UNKNOWN_WINDOW


@lru_cache
def _listed_window(model: str, url: str) -> int | None:
    listed = _listing(model, url, Usage())
    return listed.model.context_window if listed else None


def _listing(model: str, url: str, usage: Usage) -> "PriceCalculation | None":
    """From the data that genai-prices ships with: at this provider, or else at the model's maker."""
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.tokens - usage.output,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    with suppress(LookupError):
        return genai_prices.calc_price(counts, model, provider_api_url=url)
    with suppress(LookupError):
        return genai_prices.calc_price(counts, model)
    return None


def _shipped(model: str) -> Price | None:
    return next((price for name, price in SHIPPED.items() if name in model), None)
