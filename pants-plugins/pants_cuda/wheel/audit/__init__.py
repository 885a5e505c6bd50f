"""The checks that every binary of a wheel must pass."""
