"""The differences between Pants's releases, and every patch of Pants."""
