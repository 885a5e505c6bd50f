"""Runs processes. This is the only code that makes a `Process`."""
