"""Gives a `cuda_wheel` to the targets that depend on it: a PEX, `pants run` and `pants repl`."""
