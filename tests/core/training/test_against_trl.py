import math

import pytest
import torch
from datasets import Dataset
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer

from rlaif_core.preferences import export_paths, export_preferences
from tests import tiny
from tests.core.training.runs import PAIRS, Run, preferences


def trl_trainer(model, dataset, folder, reference=None, tokenizer=None, **options):
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "logging_steps": 1}
    config = DPOConfig(str(folder), use_cpu=True, bf16=False, gradient_checkpointing=False, **quiet, **options)
    return DPOTrainer(model, reference, config, train_dataset=dataset, processing_class=tokenizer or tiny.tokenizer())


@pytest.mark.parametrize("rank", [0, 4], ids=["full", "lora"])
def test_loss_and_gradients_equal_trls_once_the_policy_has_left_its_reference(tiny_policy, tmp_path, rank):
    run = Run(tiny_policy, lora_rank=rank, beta=0.2, learning_rate=3e-3 if rank else 2e-4, epochs=2).train()
    run.policy.save(tmp_path / "moved")
    step, _ = run.trainer.steps
    losses = torch.tensor(run.trainer.backward(step, 2048))[:, 0]
    assert 0.1 < losses.mean() < 0.6

    model, reference = (AutoModelForCausalLM.from_pretrained(tiny_policy) for _ in range(2))
    if rank:
        model = PeftModel.from_pretrained(model, tmp_path / "moved", is_trainable=True)
    else:
        model = AutoModelForCausalLM.from_pretrained(tmp_path / "moved")
    rows = Dataset.from_list([dict(zip(("prompt", "chosen", "rejected"), pair, strict=True)) for pair in PAIRS])
    trl = trl_trainer(model, rows, tmp_path, reference, beta=0.2)
    ids = [
        {"prompt_ids": [*p.chosen.context], "chosen_ids": [*p.chosen.tokens], "rejected_ids": [*p.rejected.tokens]}
        for group in step
        for p in group.pairs
    ]
    loss = trl.compute_loss(trl.model, trl.data_collator(ids))
    loss.backward()

    theirs = model.get_base_model() if rank else model
    expected = {name: value.grad for name, value in theirs.named_parameters() if value.requires_grad}
    assert max(gradient.abs().max() for gradient in expected.values()) > 0.05
    assert losses.mean().item() == pytest.approx(loss.item(), abs=1e-4)
    torch.testing.assert_close(run.gradients(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["jsonl", "chat_jsonl"])
def test_trl_trains_on_an_exported_file_unchanged(tiny_policy, tmp_path, kind):
    export_preferences(preferences(), tmp_path / "pairs.jsonl")
    dataset = Dataset.from_json(str(export_paths(tmp_path / "pairs.jsonl")[kind]), cache_dir=str(tmp_path))
    tokenizer = AutoTokenizer.from_pretrained(tiny_policy)
    trl = trl_trainer(str(tiny_policy), dataset, tmp_path, tokenizer=tokenizer, max_steps=3, learning_rate=1e-3)
    trl.train()
    losses = [entry["loss"] for entry in trl.state.log_history if "loss" in entry]
    assert len(trl.train_dataset) == len(PAIRS)
    assert losses[0] == pytest.approx(math.log(2), abs=1e-3)
    assert losses[-1] < 0.5
    if kind == "chat_jsonl":
        assert tuple(trl.train_dataset[0]["prompt_ids"]) == Run(tiny_policy).replies[0].context
