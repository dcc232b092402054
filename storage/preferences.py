"""Settings changed from the chat. They outlast restarts, and win over config.toml."""

from config.settings import Settings
from config.words import Words, words_for
from storage.records.owner import Preferences
from storage.store import Reader, Table, Tx

PREFERENCES = Table("preferences", Preferences)
RECORD_KEY = PREFERENCES.key("all")


def load(reader: Reader) -> Preferences:
    return reader.get(PREFERENCES, "all") or Preferences()


def save(tx: Tx, preferences: Preferences) -> None:
    tx.put(PREFERENCES, "all", preferences)


def in_force(reader: Reader, settings: Settings) -> Settings:
    """The settings with the preferences laid over them."""
    chosen = load(reader)
    agents = {
        agent: settings.agent(agent).model_copy(update={"model": name})
        for agent, name in chosen.models.items()
    }
    return settings.model_copy(
        update={
            "language": chosen.language or settings.language,
            "agents": settings.agents | agents,
            "budget": settings.budget.model_copy(update=chosen.budget),
            # A project in config.toml may carry commands, which the chat must not displace.
            "projects": chosen.projects | settings.projects,
        }
    )


def words(reader: Reader, settings: Settings) -> Words:
    return words_for(load(reader).language or settings.language)
