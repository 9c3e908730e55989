import json
import math

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.pinning import pin
from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings
from tests import tiny
from tests.core.engines.architectures import score_alone
from tests.core.training.runs import Run


def assert_scores(model, replies, expected):
    found = torch.stack([score_alone(model, *reply) for reply in replies])
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("family", ["llama", "gpt2"])  # GPT-2 ties its head and has no nn.Linear inside
def test_a_checkpoint_loads_in_transformers_and_gives_the_trained_scores(tmp_path, family, rank):
    run, folder = Run(tiny.save(tmp_path / "base", tiny.causal_model(family)), lora_rank=rank), tmp_path / "tuned"
    before, after = run.scores(), run.train().scores()
    assert (after - before).abs().max() > 0.5
    run.policy.save(folder)
    assert_scores(AutoModelForCausalLM.from_pretrained(folder), run.replies, after)
    assert_scores(LanguageModel.load(pin(str(folder)), ComputeSettings(device="cpu")).model, run.replies, after)
    assert AutoTokenizer.from_pretrained(folder).chat_template == tiny.CHATML


@pytest.mark.parametrize("rank", [0, 4])
def test_training_from_an_adapter_takes_it_as_the_reference_and_goes_on_from_it(tiny_policy, tmp_path, rank):
    config = LoraConfig(r=2, target_modules=["v_proj"], lora_dropout=0.5, init_lora_weights=False)
    own = get_peft_model(AutoModelForCausalLM.from_pretrained(tiny_policy), config).eval()
    own.save_pretrained(tmp_path / "own")
    run = Run(tmp_path / "own", lora_rank=rank, epochs=2)
    assert_scores(own, run.replies, run.scores())
    assert (run.scores() - Run(tiny_policy).scores()).abs().max() > 1
    assert run.train().losses[1] < run.losses[0] == pytest.approx(math.log(2))
    run.policy.save(tmp_path / "tuned")
    assert pin(str(tmp_path / "tuned")).base == (pin(str(tiny_policy)) if rank else None)
    assert_scores(AutoModelForCausalLM.from_pretrained(tmp_path / "tuned"), run.replies, run.scores())


def test_a_second_run_on_a_checkpoint_leaves_one_adapter_on_the_pinned_base(tiny_policy, tmp_path):
    Run(tiny_policy).train().policy.save(tmp_path / "first")
    second = Run(tmp_path / "first", lora_rank=8).train()
    second.policy.save(tmp_path / "second")
    (config,) = (json.loads(path.read_text()) for path in (tmp_path / "second").rglob("adapter_config.json"))
    assert (config["base_model_name_or_path"], config["r"]) == (str(tiny_policy), 4)
    assert_scores(AutoModelForCausalLM.from_pretrained(tmp_path / "second"), second.replies, second.scores())


def test_the_seed_alone_decides_a_checkpoint(tiny_policy, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        torch.manual_seed(ord(name))
        Run(tiny_policy, seed=seed).train().policy.save(tmp_path / name)
    a, b, c = (pin(str(tmp_path / name)).identity for name in "abc")
    assert a == b != c


def test_a_continued_adapters_configuration_does_not_depend_on_hash_order(tiny_policy, tmp_path):
    Run(tiny_policy).policy.save(tmp_path / "first")
    Run(tmp_path / "first").policy.save(tmp_path / "second")
    for name in ("first", "second"):
        targets = json.loads((tmp_path / name / "adapter_config.json").read_text())["target_modules"]
        assert len(targets) >= 7
        assert targets == sorted(targets)


def test_lora_in_float16_is_refused(tiny_policy):
    with pytest.raises(InputError, match="underflow in float16"):
        Run(tiny_policy, dtype="float16")
