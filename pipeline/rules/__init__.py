"""The court's rules, as pure functions: no I/O and no clock."""
