import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import curandom, gpuarray


def test_arrays_are_computed_on_the_gpu():
    x = np.arange(1000, dtype="float32")
    np.testing.assert_array_equal((2 * gpuarray.to_gpu(x) + 1).get(), 2 * x + 1)


def test_curand_is_linked():
    assert curandom.get_curand_version()[0] >= 10
