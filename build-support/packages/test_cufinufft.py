import math

import cufinufft
import pytest
import torch


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_both_transforms_equal_the_direct_sums(dimensions):
    torch.manual_seed(1)
    points = (torch.rand(dimensions, 500, dtype=torch.float64, device="cuda") * 2 - 1) * math.pi
    weights = torch.randn(500, dtype=torch.complex128, device="cuda")
    axis = torch.arange(-6, 6, dtype=torch.float64, device="cuda")
    modes = torch.cartesian_prod(*[axis] * dimensions).reshape(-1, dimensions)
    waves = torch.exp(1j * (modes @ points))
    forward, back = (getattr(cufinufft, f"nufft{dimensions}d{kind}") for kind in (1, 2))
    grid = forward(*points, weights, (12,) * dimensions, eps=1e-6)
    for found, right in (
        (grid.flatten(), waves @ weights),
        (back(*points, grid, eps=1e-6), waves.conj().T @ grid.flatten()),
    ):
        assert (found - right).norm() < 1e-5 * right.norm()
