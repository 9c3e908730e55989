"""Padded batches for encoders, whose attention runs both ways and so cannot share a prefix."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Encoded = Mapping[str, Sequence[int]]


def padded_batches(
    items: Sequence[Encoded], pad: int | None, budget: int, device: torch.device
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Batches of like length, each with its items' indices. Without a `pad` token, one item at a time."""
    lengths = [len(item["input_ids"]) for item in items]
    waiting = sorted(range(len(items)), key=lambda index: -lengths[index])
    while waiting:
        size = 1 if pad is None else max(budget // lengths[waiting[0]], 1)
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
