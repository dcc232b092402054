"""Calls to language models: the `Model` protocol, a module for each wire format, and prices."""
