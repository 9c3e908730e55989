"""Real models with weights set by hand, so that what they will say is known."""

import torch

from tests import tiny


def chain_model(tokenizer, follows):
    """A Llama whose next token depends on the last one alone: `follows` maps a text to {next text: probability}."""
    size = len(tokenizer)
    width = 8 * (size // 8 + 1)
    model = tiny.causal_model(vocab_size=size, hidden_size=width, num_hidden_layers=1, rms_norm_eps=1e-12)
    model.requires_grad_(False)
    model.model.layers[0].self_attn.o_proj.weight.zero_()
    model.model.layers[0].mlp.down_proj.weight.zero_()
    model.model.embed_tokens.weight.copy_(torch.eye(size, width))
    model.model.norm.weight.fill_(width**-0.5)

    def token(text):
        return tokenizer.encode(text, add_special_tokens=False)[-1]

    table = torch.full((size, width), 1e-12)
    table[tokenizer.eos_token_id] = 1.0
    for last, choices in follows.items():
        table[:, token(last)] = 1e-12
        for text, probability in choices.items():
            table[token(text), token(last)] = probability
    model.lm_head.weight.copy_(table.log())
    return model
