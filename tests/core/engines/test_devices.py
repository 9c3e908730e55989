import pytest
import torch

from rlaif_core.engines.devices import pick_device, pick_dtype
from rlaif_core.settings import ComputeSettings


@pytest.mark.parametrize(
    ("cuda", "mps", "recent", "expected"),
    [
        (True, False, True, ("cuda", torch.bfloat16)),
        (True, False, False, ("cuda", torch.float32)),
        (False, True, True, ("mps", torch.bfloat16)),
        (False, True, False, ("mps", torch.float32)),
        (False, False, True, ("cpu", torch.float32)),
    ],
)
def test_auto_takes_a_gpu_and_bfloat16_where_they_exist(monkeypatch, cuda, mps, recent, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: recent)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: recent)
    assert (pick_device(ComputeSettings()).type, pick_dtype(ComputeSettings())) == expected
