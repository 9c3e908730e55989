"""Generate replies: on the shared cache where that is exact, and with the model's own `generate` elsewhere."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import torch
from torch import Tensor
from transformers import GenerationConfig

from rlaif_core.engines.budget import BYTES_PER_TOKEN
from rlaif_core.engines.chat import Tokens
from rlaif_core.engines.drawing import DrawRule, Job, random_streams
from rlaif_core.engines.loading import Model
from rlaif_core.engines.prefix_tree import tree_reach
from rlaif_core.engines.shared_cache import SharedCache, cache_shape

_PLAIN_CACHE_PER_BUDGET_TOKEN = 8  # tokens

Finished = Iterator[tuple[int, Tokens]]


@torch.inference_mode()
def decode(model: Model, jobs: Mapping[int, Job], rule: DrawRule, stops: frozenset[int], budget: int) -> Finished:
    """Yield each job's key and new tokens as it finishes. A stop token that ends it is included."""
    reach = tree_reach(model)
    shared: list[int] = []
    plain: dict[tuple[Tokens, int], list[int]] = defaultdict(list)
    for key, job in sorted(jobs.items(), key=lambda item: (len(item[1].prompt), item[1].prompt)):
        (shared if len(job.prompt) + job.limit <= reach else plain[job.prompt, job.limit]).append(key)
    for keys in _batches(model, jobs, shared, budget):
        for row, tokens in _decode_shared(model, [jobs[key] for key in keys], rule, stops, budget):
            yield keys[row], tokens
    for (prompt, limit), alike in plain.items():
        size = max(budget * _PLAIN_CACHE_PER_BUDGET_TOKEN // (len(prompt) + limit), 1)
        for keys in (alike[start : start + size] for start in range(0, len(alike), size)):
            yield from zip(keys, _decode_plain(model, [jobs[key] for key in keys], rule, stops), strict=True)


def _batches(model: Model, jobs: Mapping[int, Job], keys: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Split `keys`, which are sorted by prompt length, so that each batch's cache fits in memory."""
    if not keys:
        return
    room = budget * BYTES_PER_TOKEN // (2 * math.prod(cache_shape(model)) * model.dtype.itemsize)
    batch: list[int] = []
    prompts: set[Tokens] = set()
    for key in keys:
        job = jobs[key]
        if batch and len(prompts | {job.prompt}) * len(job.prompt) + (len(batch) + 1) * job.limit > room:
            yield batch
            batch, prompts = [], set()
        batch.append(key)
        prompts.add(job.prompt)
    yield batch


def _decode_shared(model: Model, jobs: Sequence[Job], rule: DrawRule, stops: frozenset[int], budget: int) -> Finished:
    cache, uniforms = SharedCache(model, jobs), random_streams(jobs)
    logits, live = cache.prefill(budget), list(range(len(jobs)))
    replies: list[list[int]] = [[] for _ in jobs]
    for step in count():
        tokens, finished = rule.draw(logits, uniforms[live, step]), []
        for row, (job, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
            replies[job].append(token)
            if token in stops or step + 1 == jobs[job].limit:
                finished.append(row)
                yield job, tuple(replies[job])
        if len(finished) == len(live):
            return
        if finished:
            order = cache.drop(finished)
            live, tokens = [live[row] for row in order], tokens[order]
        logits = cache.step(tokens)


def _decode_plain(model: Model, jobs: Sequence[Job], rule: DrawRule, stops: frozenset[int]) -> Iterator[Tokens]:
    """The jobs have one prompt, so no row is padded and any architecture is right."""
    uniforms = random_streams(jobs)
    drawn: list[Tensor] = []

    def force_our_draw(_: Tensor, logits: Tensor) -> Tensor:
        drawn.append(rule.draw(logits, uniforms[:, len(drawn)]))
        return torch.full_like(logits, -torch.inf).scatter_(-1, drawn[-1][:, None], 0.0)

    prompts = torch.tensor([job.prompt for job in jobs], device=model.device)
    # `generate` fills unset options from the model's own, whose penalties and limits must not apply.
    usual = model.generation_config
    model.generation_config = GenerationConfig(
        max_new_tokens=jobs[0].limit,
        eos_token_id=sorted(stops) or None,
        pad_token_id=min(stops, default=0),
        decoder_start_token_id=usual.decoder_start_token_id,
    )
    try:
        model.generate(prompts, attention_mask=torch.ones_like(prompts), logits_processor=[force_our_draw])
    finally:
        model.generation_config = usual
    for tokens in torch.stack(drawn, 1).tolist():
        end = next((place + 1 for place, token in enumerate(tokens) if token in stops), len(tokens))
        yield tuple(tokens[:end])
