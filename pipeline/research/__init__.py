"""Looking things up on the host: web search, fetching pages, and reading documents."""


class ResearchError(Exception):
    """A search, a download or a document failed. The message is worded for the model that asked."""
