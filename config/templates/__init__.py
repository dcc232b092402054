"""The template library (旨库): ready-made orders with parameters. One file for each language."""
