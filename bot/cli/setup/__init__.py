"""`sansheng setup`: a few questions, each credential tried as it is typed."""

from bot.cli.setup.wizard import setup

__all__ = ["setup"]
