"""`pants cuda-develop`, which installs a package for work on it."""
