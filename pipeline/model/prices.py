"""Model prices in dollars, and context windows in tokens."""

from functools import lru_cache
from typing import TYPE_CHECKING

from config.settings import Price, Settings
from pipeline.model.protocol import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# The models that genai-prices lacks. Each reads a million tokens.
SHIPPED = {"claude-sonnet-5-6": Price(input=2, output=10), "claude-opus-5-6": Price(input=4, output=20)}
# Haiku's lower tier, so that the default models need none of genai-prices' data in memory.
HAIKU, HAIKU_PRICE, HAIKU_TIER_TOKENS = "claude-haiku-5-5", Price(input=0.1, output=0.5), 100_000
SHIPPED_WINDOW = 1_000_000
UNKNOWN_WINDOW = 128_000
# For a price that names no cache rates, as multiples of its input rate.
CACHE_READ = 0.1
CACHE_WRITE = 1.25
SEARCH_USD = 0.01


def cost(settings: Settings, model: str, usage: Usage) -> float | None:
    """Dollars for the tokens, or None for a model with no known price. Searches cost `SEARCH_USD` besides."""
    price = settings.prices.get(model) or _shipped(model)
    if price is None and model == HAIKU and usage.tokens <= HAIKU_TIER_TOKENS:
        price = HAIKU_PRICE
    if price is None:
        listed = _listing(model, usage)
        return float(listed.total_price) if listed else None
    read = price.input * CACHE_READ if price.cache_read is None else price.cache_read
    write = price.input * CACHE_WRITE if price.cache_write is None else price.cache_write
    fresh = usage.input * price.input + usage.output * price.output
    return (fresh + usage.cache_read * read + usage.cache_write * write) / 1_000_000


def is_priced(settings: Settings, model: str) -> bool:
    return cost(settings, model, Usage()) is not None


def priced_names(settings: Settings) -> list[str]:
    """The owner's own models and Anthropic's, for suggesting what a mistyped name meant."""
    from genai_prices.data_snapshot import get_snapshot

    anthropic = next(provider for provider in get_snapshot().providers if provider.id == "anthropic")
    return sorted({*settings.prices, *SHIPPED, *(model.id for model in anthropic.models)})


def window(settings: Settings, model: str) -> int:
    if settings.model.context_tokens:
        return settings.model.context_tokens
    if _shipped(model) or model == HAIKU:
        return SHIPPED_WINDOW
    return _listed_window(model)


@lru_cache
def _listed_window(model: str) -> int:
    listed = _listing(model, Usage())
    return (listed.model.context_window if listed else None) or UNKNOWN_WINDOW


def _listing(model: str, usage: Usage) -> "PriceCalculation | None":
    """What genai-prices knows, from the data that it ships with."""
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.tokens - usage.output,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        return genai_prices.calc_price(counts, model)
    except LookupError:
        return None


def _shipped(model: str) -> Price | None:
    return next((price for name, price in SHIPPED.items() if name in model), None)
