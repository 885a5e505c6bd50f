"""Assembles a wheel, audits it and writes it."""
