"""Runs untrusted commands. `protocol` says what a sandbox must do, and `registry` picks one."""
