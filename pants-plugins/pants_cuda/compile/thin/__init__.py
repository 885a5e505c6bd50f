"""Giving the compilers only what a source can reach of PyTorch's and Python's headers."""
