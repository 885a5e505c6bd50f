"""The `pants-cuda` command. It writes a BUILD file and starts Pants, and has no build logic."""
