"""Reads `pyproject.toml`, and makes the metadata of a wheel."""
