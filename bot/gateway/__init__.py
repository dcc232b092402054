"""The part of a channel process that is the same on every platform."""
