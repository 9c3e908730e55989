import math

import pytest
import torch

from rlaif_core.training.loss import dpo_loss


def test_the_loss_and_its_gradient_have_the_values_derived_by_hand():
    # sigmoid(ln 3) = 3/4, and the loss's slope in the margin is -(1 - sigmoid).
    log_ratios = torch.tensor([1 + 2 * math.log(3), 1.0, 1.0], requires_grad=True)
    losses, margins = dpo_loss(log_ratios, torch.tensor([[0, 1], [2, 0], [1, 2]]), beta=0.5)
    assert margins.tolist() == pytest.approx([math.log(3), -math.log(3), 0])
    assert losses.tolist() == pytest.approx([math.log(4 / 3), math.log(4), math.log(2)])
    losses.sum().backward()
    assert log_ratios.grad.tolist() == pytest.approx([-1 / 8 + 3 / 8, 1 / 8 - 1 / 4, -3 / 8 + 1 / 4])


def test_an_extreme_margin_gives_a_finite_loss():
    losses, _ = dpo_loss(torch.tensor([0.0, 1e4]), torch.tensor([[0, 1], [1, 0]]), beta=0.1)
    assert losses.tolist() == pytest.approx([1000, 0])
