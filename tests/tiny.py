"""Tiny real transformers models, built from a config, that stand in for large ones."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

END, START, BOS = "<|im_end|>", "<|im_start|>", "<s>"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
MERGES = [("Y", "e"), ("Ye", "s"), ("N", "o"), ("Ġ", "$")]
VOCABULARY = [END, START, BOS, *sorted(pre_tokenizers.ByteLevel.alphabet()), *(a + b for a, b in MERGES)]


def tokenizer(chat_template=CHATML, **options):
    """Byte-level with a few merges. As in SmolLM2, the pad token is the end token."""
    backend = Tokenizer(models.BPE({token: number for number, token in enumerate(VOCABULARY)}, MERGES))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens([END, START, BOS])
    options = {"eos_token": END, "pad_token": END} | options
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=chat_template, **options)


def config(family="llama", **options):
    sizes = {
        "vocab_size": len(VOCABULARY),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "initializer_range": 0.2,
        "bos_token_id": None,
        "eos_token_id": 0,
        "pad_token_id": 0,
    }
    return AutoConfig.for_model(family, **sizes | options)


def causal_model(family="llama", seed=0, **options):
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config(family, **options)).eval()


def save(folder, model, chat_tokenizer=None):
    model.save_pretrained(folder)
    (chat_tokenizer or tokenizer()).save_pretrained(folder)
    return folder
