"""Reads the user's files, and checks that Pants's view of them is fresh."""
