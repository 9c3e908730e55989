import gc
import weakref

import pandas as pd
import pytest
import torch
from transformers.models.llama.modeling_llama import LlamaMLP

from rlaif_core.engines import budget, loading
from tests.assets.project import losses


def limit_memory(monkeypatch, *, tokens):
    """A device on which a larger pass runs out of memory. Returns the refused passes."""
    real, refused = LlamaMLP.forward, []

    def forward(self, states):
        if states[..., 0].numel() > tokens:
            refused.append(states.shape)
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(self, states)

    monkeypatch.setattr(LlamaMLP, "forward", forward)
    return refused


def test_running_out_of_memory_shrinks_the_budget_and_gives_the_same_tables(project, monkeypatch):
    roomy = project.run()
    project.move_home("tight")
    refused = limit_memory(monkeypatch, tokens=64)
    tight = project.run()

    assert len(refused) > 10
    for asset in ("candidates", "raw_verdicts", "resolved_pairs"):
        pd.testing.assert_frame_equal(
            *(ended.table(asset).drop(columns=["reason", "raw"], errors="ignore") for ended in (tight, roomy)),
            atol=1e-4,
        )
    assert losses(tight) == pytest.approx(losses(roomy), abs=1e-4)
    assert tight.assets["win_rate_eval"]["win_rate"] == roomy.assets["win_rate_eval"]["win_rate"]


def test_a_sequence_that_cannot_fit_is_named_as_the_cause(project, monkeypatch):
    limit_memory(monkeypatch, tokens=10)
    assert project.run().refused(1, "One sequence alone does not fit", "smaller model")


def test_a_model_that_cannot_fit_is_named_with_its_size(project, monkeypatch):
    def move(*_, **__):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")

    monkeypatch.setattr(torch.nn.Module, "to", move)
    assert project.run().refused(2, "policy takes 0.0 GB", "smaller model")


def test_the_budget_follows_free_memory(monkeypatch):
    def tokens(device, gibibytes, asked=None):
        monkeypatch.setattr(budget, "free_bytes", lambda _: gibibytes * 2**30)
        return budget.Budget.on(torch.device(device), asked).tokens

    assert [tokens("cuda", size) for size in (0, 1, 7, 70)] == [1, 512, 2048, 16384]
    assert [tokens("cpu", 1), tokens("cpu", 70), tokens("cuda", 1, asked=5000)] == [512, 2048, 5000]


def test_no_earlier_model_is_held_while_the_next_one_loads(project, monkeypatch):
    real, models, held = loading.use_onednn, [], []

    def loaded(model):
        gc.collect()  # as is done before a model goes to a GPU
        held.append(sum(earlier() is not None for earlier in models))
        models.append(weakref.ref(next(model.parameters())))
        real(model)

    monkeypatch.setattr(loading, "_KEPT_SHARE", 0)
    monkeypatch.setattr(loading, "use_onednn", loaded)
    assert project.run().assets
    assert held == [0] * 6
