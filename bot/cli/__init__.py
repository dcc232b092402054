"""The `sansheng` command. Each command imports what it needs when it runs, so that all of them start fast."""

import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, cast

import typer

app = typer.Typer(
    help="Sansheng (三省): send an order from your phone, get back checked work.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Number = Annotated[int, typer.Argument(metavar="N", help="The edict's number.")]


def main() -> None:
    from redis import RedisError

    from config.loading import SettingsError, normalise_proxy_variables, terminal_words
    from storage.store import StoreError

    normalise_proxy_variables()
    # A service or an SSH login may come with a locale that cannot write Chinese.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    cast(TextIOWrapper, sys.stderr).reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="sansheng")
    except SettingsError as error:
        print(error.in_words(terminal_words()), file=sys.stderr)
        sys.exit(2)
    except StoreError as error:
        print(terminal_words().translate(error), file=sys.stderr)
        sys.exit(1)
    except RedisError as error:
        words = terminal_words()
        sys.exit(words.line("startup.store_failed", cause=words.translate(error)))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sansheng {version('sansheng')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run() -> None:
    """Run the bot in the foreground."""
    from bot.cli import running

    raise typer.Exit(running.run())


@app.command()
def chat() -> None:
    """Talk to the court in this terminal."""
    from bot.cli import running

    raise typer.Exit(running.chat())


@app.command()
def demo(
    board: Annotated[bool, typer.Option("--board", help="Then show it on the web board.")] = False,
    language: Annotated[str, typer.Option(help="en or zh.", envvar="SANSHENG_LANGUAGE")] = "en",
) -> None:
    """Watch one edict pass through the court, with a scripted model. Needs no key."""
    from bot.demo.show import show

    raise typer.Exit(show(language, board))


@app.command()
def worker(agents: Annotated[list[str] | None, typer.Argument(help="Only these agents.")] = None) -> None:
    """Run workers alone, on another machine's Redis."""
    from bot.cli import running

    raise typer.Exit(running.worker(agents or []))


@app.command()
def board() -> None:
    """Serve the web board, and print a login link."""
    from bot.cli import running

    raise typer.Exit(running.board())


@app.command()
def setup() -> None:
    """Answer a few questions, and save the settings."""
    from bot.cli.setup import setup

    raise typer.Exit(setup())


@app.command()
def doctor() -> None:
    """Check each part, and name the cure for each fault."""
    from bot.cli.doctor import doctor

    raise typer.Exit(doctor())


@app.command()
def service(
    print_only: Annotated[bool, typer.Option("--print", help="Only print the unit.")] = False,
) -> None:
    """Write a systemd or launchd unit, so that the bot outlives your login."""
    from bot.cli.service import service

    raise typer.Exit(service(print_only))


@app.command()
def health() -> None:
    """Exit 0 if the bot is running and its store answers."""
    from bot.cli import running

    raise typer.Exit(running.health())


@app.command()
def status(json: JsonFlag = False) -> None:
    """List the open edicts and decisions."""
    from bot.cli import data

    data.status(json)


@app.command()
def show(number: Number, json: JsonFlag = False) -> None:
    """Show one edict."""
    from bot.cli import data

    data.show(number, json)


@app.command()
def audit(
    number: Annotated[int | None, typer.Argument(metavar="[N]", help="Only this edict.")] = None,
    json: JsonFlag = False,
) -> None:
    """Print the audit log, oldest first."""
    from bot.cli import data

    data.audit_log(number, json)


@app.command()
def backup(file: Path) -> None:
    """Save everything stored to a file."""
    from bot.cli import data

    data.save_backup(file)


@app.command()
def restore(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Discard what is stored now.")] = False,
) -> None:
    """Load a backup. The bot must be stopped."""
    from bot.cli import data

    data.restore_backup(file, replace)
