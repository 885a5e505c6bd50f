import pytest
import torch
from torch_scatter import scatter, segment_coo, segment_csr


@pytest.mark.parametrize(("ours", "theirs"), [("sum", "sum"), ("max", "amax"), ("mean", "mean")])
def test_reductions_equal_pytorchs(ours, theirs):
    values = torch.randn(1000, device="cuda")
    index = torch.arange(1000, device="cuda") // 20
    right = values.new_zeros(50).scatter_reduce(0, index, values, theirs, include_self=False)
    for found in (
        scatter(values, index, reduce=ours),
        segment_coo(values, index, reduce=ours),
        segment_csr(values, torch.arange(0, 1001, 20, device="cuda"), reduce=ours),
    ):
        torch.testing.assert_close(found, right)
