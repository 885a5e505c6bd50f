"""Expands a `cuda_wheel` into its variants, and applies its policy to each once."""
