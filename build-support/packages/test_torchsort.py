import torch
from torchsort import soft_rank, soft_sort


def test_weak_regularisation_gives_the_true_ranks_and_order():
    x = torch.stack([torch.randperm(30) for _ in range(8)]).double().cuda()
    torch.testing.assert_close(soft_rank(x, regularization_strength=1e-3), x + 1)
    torch.testing.assert_close(soft_sort(x, regularization_strength=1e-3), x.sort().values)
