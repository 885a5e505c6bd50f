"""Runs the PEP 517 backend of a project, and makes its compiles our own."""
