"""`random_models NAME TEXTS.json FOLDER`: a model of SmolLM2's shape with random weights, which needs no network."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.workloads import LARGE, MEDIUM, SMALL

_SIZES = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
_SHAPES = {SMALL: (30, 576, 1536, 9, 3), MEDIUM: (32, 960, 2560, 15, 5), LARGE: (24, 2048, 8192, 32, 32)}
_VOCABULARY, _END, _LABELS = 49_152, "<|im_end|>", ("A", "B", "Yes", "No")
_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def build(name: str, texts: Sequence[str], folder: Path) -> None:
    tokenizer = _tokenizer(texts)
    sizes = dict(zip(_SIZES, _SHAPES[name], strict=True))
    ids = {"bos_token_id": None, "eos_token_id": 0, "pad_token_id": 0, "vocab_size": _VOCABULARY}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", max_position_embeddings=8192, **sizes | ids))
    with torch.no_grad():
        head = model.lm_head.weight
        if name == MEDIUM:  # the judge: a hidden unit that is always on makes it answer with a label
            model.model.embed_tokens.weight[:, 0] = 100
            head[[tokenizer.encode(label)[0] for label in _LABELS], 0] = 1
        else:  # a policy writes words that are one token again when they are read
            words = [number for text, number in tokenizer.get_vocab().items() if text[0] == "Ġ" and text[1:].isalpha()]
            head[~torch.isin(torch.arange(_VOCABULARY), torch.tensor(words))] = 0
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _tokenizer(texts: Sequence[str]) -> PreTrainedTokenizerFast:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY,
        special_tokens=[_END, "<|im_start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([*texts, *_LABELS], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=_CHATML, eos_token=_END, pad_token=_END)


if __name__ == "__main__":
    build(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()), Path(sys.argv[3]))
    print("{}")
