# Tests run these as programs, from the same place relative to the repository root.
files(sources=["**/*", "!**/*.pyc", "!BUILD"], dependencies=["pants-plugins/pants_cuda"])
