"""Looking things up on the host: web search, fetching pages, and reading documents."""
