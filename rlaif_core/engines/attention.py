"""Run transformers' own model with another attention function, and attention over a prefix tree."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface

from rlaif_core.engines.loading import Model
from rlaif_core.engines.prefix_tree import Pack

# (layer, query, key, value, scale), each tensor [rows, heads, tokens, head size] -> [rows, tokens, heads, head size]
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]

BLOCK = 64


def _delegate(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any, attend: Attend, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value, scaling), None


AttentionInterface.register("rlaif", _delegate)


@contextmanager
def attending_by(model: Model, implementation: str) -> Iterator[None]:
    config = model.config
    usual, config._attn_implementation = config._attn_implementation, implementation
    try:
        yield
    finally:
        config._attn_implementation = usual


def hidden_states(model: Model, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
    with attending_by(model, "rlaif"):
        output = model.base_model(input_ids=tokens, position_ids=positions, use_cache=False, attend=attend)
    states: Tensor = output.last_hidden_state
    return states


def tree_states(model: Model, packed: Pack, record: Callable[[int, Tensor, Tensor], None] | None = None) -> Tensor:
    """Each node's last hidden state. `record` is shown each layer's keys and values.

    A dense mask would be quadratic in the pack's length. In depth-first order, a block of nodes needs only its own
    keys and those of its first node's ancestors, so the blocks run as one batch of small problems.
    """
    tokens, depths = torch.tensor([packed.tokens, packed.depths], device=model.device)[:, None]
    if len(packed.tokens) == len(packed.last) and not record:  # no branch: the model's own mask is right
        states: Tensor = model.base_model(input_ids=tokens, use_cache=False).last_hidden_state[0]
        return states
    seen, visible = (part.to(model.device) for part in blocks(packed))
    masks: dict[int, Tensor] = {}

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """B blocks, H key heads, G query heads for each, T nodes of a block, K keys of a block, D head size."""
        if record:
            record(layer, key, value)
        (_, heads, length, size), group = key.shape, query.shape[1] // key.shape[1]
        if group not in masks:
            mask = torch.zeros_like(visible, dtype=query.dtype).masked_fill_(~visible, -torch.inf)
            masks[group] = mask.repeat_interleave(group, 1)[:, None]  # [B, 1, T * G, K]
        queries = pad(query[0].transpose(0, 1), (0, 0, 0, 0, 0, -length % BLOCK)).view(-1, BLOCK, heads, group, size)
        keys, values = (
            part[0].transpose(0, 1).index_select(0, seen.flatten()).view(*seen.shape, heads, size).transpose(1, 2)
            for part in (key, value)
        )  # [B, H, K, D]
        output = scaled_dot_product_attention(
            queries.transpose(1, 2).flatten(2, 3), keys, values, masks[group], scale=scale
        )
        return (
            torch.unflatten(output, 2, (BLOCK, group)).transpose(1, 2).reshape(1, -1, heads * group, size)[:, :length]
        )

    return hidden_states(model, tokens, depths, attend)[0]


def blocks(packed: Pack) -> tuple[Tensor, Tensor]:
    """The nodes whose keys each block reads, [B, K], and which of those each of its nodes may see, [B, T, K]."""
    ends = torch.tensor(packed.ends)
    nodes = torch.arange(len(ends))
    needed = [nodes[(nodes < start + BLOCK) & (ends > start)] for start in range(0, len(ends), BLOCK)]
    seen = pad_sequence(needed, batch_first=True, padding_value=-1)[:, None]
    own = torch.arange(len(needed) * BLOCK).clamp(max=len(ends) - 1).view(-1, BLOCK, 1)  # the last node fills its block
    return seen[:, 0].clamp(min=0), (seen >= 0) & (seen <= own) & (own < ends[seen])
