import os

os.environ |= {"DAGSTER_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_policy(tmp_path_factory):
    """A folder with a tiny random Llama and its chat tokenizer."""
    from tests import tiny

    return tiny.save(tmp_path_factory.mktemp("tiny_policy"), tiny.causal_model())


@pytest.fixture(autouse=True)
def without_gpu(monkeypatch):
    """So that `auto` means the CPU on every machine. test_gpu.py overrides it."""
    for backend in ("cuda", "mps"):
        monkeypatch.setattr(f"torch.{backend}.is_available", lambda: False)
