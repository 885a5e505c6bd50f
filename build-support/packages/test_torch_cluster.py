import torch
from torch_cluster import fps, knn


def test_neighbours_are_the_nearest_points():
    torch.manual_seed(1)
    x, y = torch.randn(300, 3, device="cuda").double(), torch.randn(40, 3, device="cuda").double()
    right = torch.cdist(y, x).topk(5, largest=False).indices
    assert torch.equal(knn(x, y, 5)[1].view(40, 5).sort().values, right.sort().values)


def test_sampling_equals_the_cpus():
    x = torch.randn(300, 3).double()
    assert torch.equal(*(fps(v, ratio=0.1, random_start=False).cpu() for v in (x, x.cuda())))
