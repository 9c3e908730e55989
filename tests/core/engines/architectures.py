"""Every kind of causal model that the engines must get right, and the plain way to score a reply."""

import torch

from rlaif_core.engines.prefix_tree import TREE_FAMILIES
from tests import tiny

GEMMA3 = {"head_dim": 8, "layer_types": ["sliding_attention", "full_attention"]}
LONGROPE = {
    "original_max_position_embeddings": 12,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 100.0,
        "original_max_position_embeddings": 12,
        "short_factor": [1.0, 1.1, 1.2, 1.3],
        "long_factor": [2.0, 3.0, 4.0, 5.0],
    },
}

# The tests' sequences have 2 to 30 tokens, so a limit of 12 sends some of them down each path.
FAST = {family: (family, {}) for family in sorted(TREE_FAMILIES)} | {
    "gemma": ("gemma", {"head_dim": 8}),
    "gemma3_text": ("gemma3_text", GEMMA3 | {"sliding_window": 64}),
    "gpt2_scaled_by_layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2}),
}
MIXED = {
    "mistral_short_window": ("mistral", {"sliding_window": 12}),
    "gemma3_short_window": ("gemma3_text", GEMMA3 | {"sliding_window": 12}),
    "qwen2_short_window": ("qwen2", {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 1}),
    "phi3_longrope": ("phi3", LONGROPE),
}
PLAIN = {
    "alibi": ("bloom", {}),
    "soft_capped": ("gemma2", {"head_dim": 8, "final_logit_softcapping": 2.0}),
    "gemma3_soft_capped": ("gemma3_text", GEMMA3 | {"final_logit_softcapping": 2.0}),
    "recurrent_hybrid": (
        "jamba",
        {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "use_mamba_kernels": False},
    ),
}
ALL = FAST | MIXED | PLAIN


def build(name):
    family, options = ALL[name]
    # A tied head would make a random model repeat its last token, whatever the context.
    return tiny.causal_model(family, tie_word_embeddings=False, **options)


def score_alone(model, context, tokens):
    logits = model(torch.tensor([context + tokens[:-1]])).logits[0, len(context) - 1 :]
    return logits.log_softmax(-1)[range(len(tokens)), list(tokens)].sum()
