import torch
from nerfacc import csrc, inclusive_sum


def test_a_packed_scan_equals_pytorchs():
    assert csrc.__file__.endswith(".so")
    x = torch.rand(20, 50, device="cuda")
    packed = torch.tensor([[50 * ray, 50] for ray in range(20)], device="cuda")
    torch.testing.assert_close(inclusive_sum(x.flatten(), packed), x.cumsum(1).flatten())
