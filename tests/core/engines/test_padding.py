import torch

from rlaif_core.engines.padding import padded_batches


def shapes(lengths, budget):
    items = [{"input_ids": [1] * length} for length in lengths]
    return [tuple(batch["input_ids"].shape) for _, batch in padded_batches(items, 0, budget, torch.device("cpu"))]


def test_short_items_are_not_padded_to_long_ones_once_a_batch_is_worth_running():
    assert shapes([100] * 3 + [95] + [50] * 4, budget=800) == [(4, 100), (4, 50)]
    assert shapes([100, 50, 20], budget=800) == [(2, 100), (1, 20)]
    assert shapes([100] * 3, budget=250) == [(2, 100), (1, 100)]
    assert shapes([100, 100], budget=10) == [(1, 100), (1, 100)]
