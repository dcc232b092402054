"""The user-facing layer: the command line, chat channels, chat commands, web board and process supervisor."""
