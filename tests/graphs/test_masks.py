from torch import tensor

from kgxai.graphs import ALL_ITEMS, Mask


def test_a_pair_gets_its_own_entries_and_its_users():
    mask = Mask.of(tensor([2, 0]), tensor([5, 5]), tensor([[10, 11], [12, -1]]))
    mask |= Mask.of(tensor([2]), tensor([ALL_ITEMS]), tensor([[13]]))
    users = tensor([2, 2, 1, 0])

    assert mask.blocked(users, tensor([5, 6, 5, 5])).tolist() == [
        [10, 11, 13],
        [13, -1, -1],
        [-1, -1, -1],
        [12, -1, -1],
    ]
    assert mask.blocked(users).tolist() == [[13], [13], [-1], [-1]]
    assert [part.tolist() for part in mask.pairs(tensor([1, 2, 0]))] == [[1, 2], [5, 5]]
