"""军机处, the web board: a read-only view of the store. Its modules are imported only when needed."""
