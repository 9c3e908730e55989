"""Padded batches for encoders, whose attention runs both ways and so cannot share a prefix."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Encoded = Mapping[str, Sequence[int]]

_ALIKE = 0.9  # of a batch's longest item; shorter ones would be largely padding
_LEAST_SHARE = 4  # but under a quarter of the budget, a batch would leave the device idle


def padded_batches(
    items: Sequence[Encoded], pad: int | None, budget: int, device: torch.device
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Batches of like length, each with its items' indices. Without a `pad` token, one item at a time."""
    lengths = [len(item["input_ids"]) for item in items]
    waiting = sorted(range(len(items)), key=lambda index: -lengths[index])
    while waiting:
        longest = lengths[waiting[0]]
        alike = sum(lengths[index] >= _ALIKE * longest for index in waiting[: budget // longest])
        size = 1 if pad is None else max(alike, budget // (_LEAST_SHARE * longest), 1)
        batch, waiting = waiting[:size], waiting[size:]
        rows = [{**items[index], "attention_mask": [1] * lengths[index]} for index in batch]
        yield (
            batch,
            {
                name: pad_sequence(
                    [torch.tensor(row[name]) for row in rows],
                    batch_first=True,
                    padding_value=(pad or 0) if name == "input_ids" else 0,
                ).to(device)
                for name in rows[0]
            },
        )
