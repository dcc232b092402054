"""Settings, and the data files: prompts, locales and templates."""
