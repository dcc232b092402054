"""The web board (军机处): read-only web pages about edicts, agents and spending. Start at `app`."""
