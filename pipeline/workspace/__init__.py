"""Private clones of an edict's files, with their file tools, history and packages. Start at `workspace`."""
