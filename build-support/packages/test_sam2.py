import torch
from sam2.utils.misc import get_connected_components


def test_components_have_their_areas():
    mask, right = torch.zeros(2, 1, 1, 16, 16, dtype=torch.int32, device="cuda")
    mask[..., :3, :4], mask[..., 8:10, 8:13] = 1, 1
    right[..., :3, :4], right[..., 8:10, 8:13] = 12, 10
    assert torch.equal(get_connected_components(mask)[1], right)
