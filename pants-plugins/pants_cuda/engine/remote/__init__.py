"""Shards, and recovery from a remote cache that has lost a result."""
