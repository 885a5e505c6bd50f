import torch
from causal_conv1d import causal_conv1d_fn


def test_it_equals_pytorchs_convolution():
    x, weight = torch.randn(2, 64, 100, device="cuda"), torch.randn(64, 4, device="cuda")
    right = torch.nn.functional.conv1d(x.double(), weight.double()[:, None], padding=3, groups=64)
    torch.testing.assert_close(causal_conv1d_fn(x, weight), right[..., :100].float())
