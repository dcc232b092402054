"""The tools that a model can call. `protocol` says what a tool is, and `registry` lists them all."""
