import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.pinning import pin
from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings
from tests import tiny

TOKENS = torch.tensor([[5, 6, 7, 8]])


def load(folder, **compute):
    return LanguageModel.load(pin(str(folder)), ComputeSettings(**{"device": "cpu"} | compute))


def save_adapter(base, folder):
    config = LoraConfig(target_modules=["v_proj"], lora_dropout=0.5, init_lora_weights=False, lora_alpha=32)
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).eval()
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
def test_an_adapter_is_applied_and_takes_its_bases_tokenizer(tiny_policy, tmp_path, dtype, tolerance):
    expected, engine = save_adapter(tiny_policy, tmp_path)(TOKENS).logits, load(tmp_path, dtype=dtype)
    torch.testing.assert_close(engine.model(TOKENS).logits.float(), expected, atol=tolerance, rtol=0)
    assert (load(tiny_policy).model(TOKENS).logits - expected).abs().max() > 1
    assert engine.chat.tokenizer.chat_template == tiny.CHATML


def test_a_bfloat16_checkpoint_runs_in_float32_on_a_cpu(tmp_path):
    assert load(tiny.save(tmp_path, tiny.causal_model().bfloat16())).model.dtype == torch.float32


def without_one_weight(file):
    save_file(dict(sorted(load_file(file).items())[1:]), file, {"format": "pt"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without_one_weight, "lacks weights that would be left random, such as lm_head.weight"),
        (lambda file: file.write_bytes(file.read_bytes()[:1000]), "Cannot load the model"),
        (lambda file: file.unlink(), "Cannot load the model"),
        (lambda file: tiny.config(intermediate_size=8).save_pretrained(file.parent), "Cannot load the model"),
    ],
    ids=["a weight is missing", "cut short", "no weights", "another shape"],
)
def test_damaged_weights_get_a_message(tmp_path, damage, message):
    damage(tiny.save(tmp_path, tiny.causal_model()) / "model.safetensors")
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_an_adapter_made_for_another_base_gets_a_message(tmp_path):
    save_adapter(tiny.save(tmp_path / "base", tiny.causal_model()), tmp_path / "adapter")
    tiny.save(tmp_path / "base", tiny.causal_model(hidden_size=16))
    with pytest.raises(InputError, match=r"Cannot load the model .*adapter"):
        load(tmp_path / "adapter")


def test_an_unknown_device_gets_a_message(tiny_policy):
    with pytest.raises(InputError, match=r"compute\.device 'gpu' cannot be used"):
        load(tiny_policy, device="gpu")
