"""Log-probabilities of many continuations of shared text: for judging, training and preference accuracy."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rlaif_core.engines.attention import tree_states
from rlaif_core.engines.chat import Tokens
from rlaif_core.engines.loading import Model
from rlaif_core.engines.prefix_tree import Pack, pack, tree_reach

_SLICES_PER_BUDGET = 16


class Continuation(NamedTuple):
    context: Tokens
    tokens: Tokens

    @property
    def fed(self) -> Tokens:
        """The last token is predicted but never read, so a question's labels all share one row."""
        return self.context + self.tokens[:-1]


def log_probabilities(model: Model, continuations: Sequence[Continuation], budget: int) -> Tensor:
    """Each continuation's summed log-probability in float32, differentiable if gradients are on."""
    readers = defaultdict(list)
    for index, continuation in enumerate(continuations):
        readers[continuation.fed].append(index)
    sums = torch.zeros(len(continuations), device=model.device)
    for packed in pack(readers, budget=budget, reach=tree_reach(model)):
        reads = [
            (index, node, token)
            for sequence, path in packed.paths.items()
            for index in readers[sequence]
            for node, token in zip(
                path[len(continuations[index].context) - 1 :], continuations[index].tokens, strict=True
            )
        ]
        owners, nodes, tokens = torch.tensor(reads, device=model.device).T
        sums = sums.index_add(0, owners, _read(model, packed, nodes, tokens, budget))
    return sums


def _read(model: Model, packed: Pack, nodes: Tensor, tokens: Tensor, budget: int) -> Tensor:
    """log P(token) after each node. Logits are made only where they are read, a slice at a time."""
    distinct, rows = nodes.unique(return_inverse=True)
    if not tree_reach(model):  # its head may scale or cap the logits, so the model's own forward makes them
        kept = len(packed.tokens) - int(distinct[0])
        logits = model(torch.tensor([packed.tokens], device=model.device), use_cache=False, logits_to_keep=kept).logits[
            0
        ]
        return _pick(logits[distinct - len(packed.tokens)], rows, tokens)

    head, size = model.get_output_embeddings(), max(budget // _SLICES_PER_BUDGET, 1)
    states = tree_states(model, packed)
    if torch.is_grad_enabled():
        slices = zip(states[nodes].split(size), tokens.split(size), strict=True)
        return torch.cat([_without_keeping_logits(head, *part) for part in slices])
    picked = torch.zeros(len(tokens), device=model.device)
    for number, part in enumerate(states[distinct].split(size)):
        here = rows // size == number
        picked[here] = _pick(head(part), rows[here] % size, tokens[here])
    return picked


def _without_keeping_logits(head: nn.Module, states: Tensor, tokens: Tensor) -> Tensor:
    """Differentiable log P(tokens[i]) after states[i]."""

    def read(inputs: Tensor) -> Tensor:
        return _pick(head(inputs), torch.arange(len(tokens)), tokens)

    if any(parameter.requires_grad for parameter in head.parameters()):
        recomputed: Tensor = checkpoint(read, states, use_reentrant=False)
        return recomputed
    # Each value depends on its own state alone, so its slope can be taken now and the logits dropped.
    fixed = states.detach().requires_grad_()
    values = read(fixed)
    (slopes,) = torch.autograd.grad(values.sum(), fixed)
    return values.detach() + ((states - fixed.detach()) * slopes).sum(-1)


def _pick(logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    return logits.float().log_softmax(-1)[rows, tokens]
