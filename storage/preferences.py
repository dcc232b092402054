"""Settings changed from the chat. They outlast restarts, and win over config.toml."""

from collections.abc import Mapping

from config.settings import Settings
from config.words import Words, words_for
from storage.records.owner import Preferences
from storage.records.work import ProjectCommands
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
    settings = settings.model_copy(
        update={
            "language": chosen.language or settings.language,
            "agents": settings.agents | agents,
            "budget": settings.budget.model_copy(update=chosen.budget),
            # A project in config.toml may carry actions, which the chat must not displace.
            "projects": chosen.projects | settings.projects,
        }
    )
    settings = with_commands(settings, chosen.found_commands, where_unset=True)
    return with_commands(settings, chosen.project_commands)


def with_commands(
    settings: Settings, commands: Mapping[str, ProjectCommands], where_unset: bool = False
) -> Settings:
    projects = dict(settings.projects)
    for name in commands.keys() & projects.keys():
        given = commands[name].model_dump(exclude_none=True).items()
        update = {
            key: value for key, value in given if not where_unset or getattr(projects[name], key) is None
        }
        projects[name] = projects[name].model_copy(update=update)
    return settings.model_copy(update={"projects": projects}) if commands else settings


def words(reader: Reader, settings: Settings) -> Words:
    return words_for(load(reader).language or settings.language)
