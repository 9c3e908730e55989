import copy

import pytest
import torch
from torch import nn

from rlaif_core.engines.onednn import use_onednn


def layers(bias=True):
    torch.manual_seed(0)
    plain = nn.Linear(24, 40, bias=bias).requires_grad_(False)
    fast = copy.deepcopy(plain)
    use_onednn(fast)
    if type(fast) is nn.Linear:
        pytest.skip("oneDNN is not used on this processor")
    return plain, fast


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(1, 48), (7, 48), (1, 9, 48), (5, 1, 48), (2, 3, 4, 48), (1, 600, 48)])
def test_the_product_and_its_gradient_equal_torchs(bias, shape):
    plain, fast = layers(bias)
    source, pull = torch.randn(shape, requires_grad=True), torch.randn(40)
    strided = source[..., ::2]
    torch.testing.assert_close(fast(strided.detach()), plain(strided.detach()))
    found, expected = (torch.autograd.grad((layer(strided) ** 2 @ pull).sum(), source) for layer in (fast, plain))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ["weight", "bias"])
def test_a_parameter_that_is_unfrozen_later_gets_its_gradient(name):
    both, inputs = layers(), torch.randn(3, 24)
    parameters = [getattr(layer, name).requires_grad_() for layer in both]
    expected, found = torch.autograd.grad(sum(layer(inputs).square().sum() for layer in both), parameters)
    torch.testing.assert_close(found, expected)


def test_other_precisions_stay_with_torch():
    layer = nn.Linear(4, 4, dtype=torch.bfloat16)
    use_onednn(layer)
    assert type(layer) is nn.Linear
