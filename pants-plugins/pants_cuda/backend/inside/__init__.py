"""What runs in the sandbox of one pass of a backend."""
