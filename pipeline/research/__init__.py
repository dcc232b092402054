"""Looking things up on the host: web search, and fetching pages."""


class ResearchError(Exception):
    """A search or a download failed. The message is worded for the model that asked."""
