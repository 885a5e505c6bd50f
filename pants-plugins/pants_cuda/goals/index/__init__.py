"""`pants cuda-index`, which adds wheels to a static package index."""
