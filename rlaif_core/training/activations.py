"""What a backward pass keeps in memory, and gradient checkpointing for when that is too much."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from rlaif_core.engines.attention import attending_by
from rlaif_core.engines.budget import tokens_within
from rlaif_core.engines.devices import free_bytes
from rlaif_core.engines.loading import Model

_BYTES_PER_UNIT = 80  # for a token, a layer and a hidden unit, in Llama with float32 adapters
_COPIES_PER_PARAMETER = 3  # its gradient and Adam's two moments


def tokens_that_fit(model: Model, processes: int) -> int:
    """An estimate, for a pass that keeps every layer's activations. On the CPU, `processes` share the memory."""
    config = model.config.get_text_config()
    optimizer = _COPIES_PER_PARAMETER * sum(value.nbytes for value in model.parameters() if value.requires_grad)
    free = free_bytes(model.device) // (processes if model.device.type == "cpu" else 1) - optimizer
    return tokens_within(free, _BYTES_PER_UNIT * config.num_hidden_layers * config.hidden_size)


def recompute_layers(model: Model) -> None:
    """Keep only each layer's input. transformers' own switch needs training mode, which would turn dropout on."""
    for layer in model.modules():
        if isinstance(layer, GradientCheckpointingLayer) and "forward" not in vars(layer):
            layer.forward = partial(_recomputed, model, layer.forward)


def _recomputed(model: Model, forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    implementation = model.config._attn_implementation  # by the backward pass, the model is back at its usual one

    def run(*arguments: Any) -> Any:
        with attending_by(model, implementation):
            return forward(*arguments, **options)

    return checkpoint(run, *arguments, use_reentrant=False)
