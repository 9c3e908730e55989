"""The DPO loss (Rafailov et al., 2023)."""

from torch import Tensor
from torch.nn.functional import logsigmoid


def dpo_loss(log_ratios: Tensor, pairs: Tensor, beta: float) -> tuple[Tensor, Tensor]:
    """Each pair's loss and reward margin.

    log_ratios: [replies], log P under the policy minus log P under the reference.
    pairs: [pairs, 2], the indices of the chosen and the rejected reply.
    """
    margins = beta * (log_ratios[pairs[:, 0]] - log_ratios[pairs[:, 1]])
    return -logsigmoid(margins), margins
