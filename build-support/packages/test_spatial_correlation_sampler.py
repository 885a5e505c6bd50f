import torch
from spatial_correlation_sampler import SpatialCorrelationSampler


def test_the_gpu_gives_the_cpus_values_and_the_centre_is_a_dot_product():
    a, b = torch.randn(2, 2, 8, 12, 12, dtype=torch.float64)
    sampler = SpatialCorrelationSampler(patch_size=3)
    found = sampler(a.cuda(), b.cuda()).cpu()
    torch.testing.assert_close(found, sampler(a, b))
    torch.testing.assert_close(found[:, 1, 1], (a * b).sum(1))
