"""`pants cuda-inspect`, which describes a wheel from its bytes."""
