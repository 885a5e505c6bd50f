"""Turns each `cuda_source` into what a project needs of it: its files, or a download to serve."""
