import pytest
import torch

from rlaif_core.training import activations
from tests import tiny
from tests.core.engines import architectures
from tests.core.training.runs import Run


def backward(folder, **options):
    """The gradients, and how many numbers were kept for them."""
    run, kept = Run(folder, **options), []
    list(run.trainer.score_reference())
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()) or tensor, lambda x: x):
        run.trainer.backward(run.trainer.steps[0], run.policy.engine.budget.tokens)
    return run.gradients(), sum(kept)


@pytest.mark.parametrize(
    ("name", "rank"), [("llama", 0), ("llama", 4), ("gpt2", 4), ("gemma3_short_window", 4), ("recurrent_hybrid", 4)]
)
def test_with_little_memory_layers_are_recomputed_to_the_same_gradient(tmp_path, monkeypatch, name, rank):
    folder = tiny.save(tmp_path, architectures.build(name))
    expected, all_kept = backward(folder, lora_rank=rank)
    monkeypatch.setattr(activations, "free_bytes", lambda _: 10**6)
    gradients, kept = backward(folder, lora_rank=rank)

    assert kept < all_kept / 2
    torch.testing.assert_close(gradients, expected)


def test_memory_for_a_useful_budget_lowers_the_budget_instead(tiny_policy, monkeypatch):
    monkeypatch.setattr(activations, "free_bytes", lambda _: 15 * 10**6)
    run = Run(tiny_policy)
    assert run.policy.engine.budget.tokens == 1024
    assert not any("forward" in vars(module) for module in run.model.modules())
