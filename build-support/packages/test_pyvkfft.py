import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray
from pyvkfft.fft import fftn


def test_a_transform_equals_numpys():
    x = np.random.default_rng(1).normal(size=(64, 90)).astype("complex64")
    np.testing.assert_allclose(fftn(gpuarray.to_gpu(x)).get(), np.fft.fftn(x), atol=1e-3)
