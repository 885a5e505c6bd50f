import torch
from torch_spline_conv import spline_conv


def test_the_gpu_gives_the_cpus_values():
    torch.manual_seed(1)
    edges, sizes = torch.randint(50, (2, 400)), torch.tensor([5, 5])
    given = (torch.randn(50, 4), edges, torch.rand(400, 2), torch.randn(25, 4, 6), sizes)
    given += (torch.ones(2, dtype=torch.uint8),)
    found = spline_conv(*(tensor.cuda() for tensor in given))
    torch.testing.assert_close(found.cpu(), spline_conv(*given), atol=1e-4, rtol=1e-4)
