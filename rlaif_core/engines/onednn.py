"""Frozen float32 linear layers on oneDNN.

torch sends these products to MKL, which leaves much of an AMD processor idle. oneDNN, which torch also
ships, does the same float32 arithmetic on the same weights, with no copy of them. Without AVX-512, it is ahead only
on few rows.
"""

import math
import platform
from typing import Any

import torch
from torch import Tensor, nn

_MKL_AHEAD_FROM = math.inf if torch.backends.cpu.get_cpu_capability() == "AVX512" else 512  # rows


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if inputs.numel() >= _MKL_AHEAD_FROM * inputs.shape[-1]:
        return nn.functional.linear(inputs, weight, bias)
    output: Tensor = torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    return output


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradient, ctx.weight.t()), None, None


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if self.weight.requires_grad or (self.bias is not None and self.bias.requires_grad):
            return super().forward(input)
        product = _FrozenProduct.apply if input.requires_grad else _product
        return product(input, self.weight, self.bias)


def use_onednn(model: nn.Module) -> None:
    if platform.machine().lower() not in ("x86_64", "amd64") or not torch.backends.mkldnn.is_available():
        return
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.is_cpu and module.weight.dtype == torch.float32:
            module.__class__ = _Linear
