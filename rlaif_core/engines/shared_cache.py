"""Decoding with one copy of each prompt's keys and values, and a preallocated cache for the replies."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from rlaif_core.engines.attention import hidden_states, tree_states
from rlaif_core.engines.chat import Tokens
from rlaif_core.engines.drawing import Job
from rlaif_core.engines.loading import Model
from rlaif_core.engines.prefix_tree import pack, tree_reach


def cache_shape(model: Model) -> tuple[int, int, int]:
    """Layers, key heads and head size."""
    config = model.config
    heads = config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // heads
    return config.num_hidden_layers, heads if config.model_type == "gpt2" else config.num_key_value_heads, size


class SharedCache:
    """The live rows of a batch, which all advance by one token at each step.

    Shapes: R rows, P prompts, N rows of one prompt, H key heads, G query heads for each, L prompt tokens, D head size.
    """

    def __init__(self, model: Model, jobs: Sequence[Job]) -> None:
        self._model, self._steps = model, 0
        self._prompts = {prompt: number for number, prompt in enumerate(dict.fromkeys(job.prompt for job in jobs))}
        taken: Counter[Tokens] = Counter()
        seats = []
        for job in jobs:
            seats.append((self._prompts[job.prompt], taken[job.prompt]))
            taken[job.prompt] += 1
        self._prompt_of, self._seat_of = torch.tensor(seats, device=model.device).T
        self._seats = max(taken.values())
        self._lengths = torch.tensor([len(prompt) for prompt in self._prompts], device=model.device)

        layers, heads, size = cache_shape(model)
        longest, limit = int(self._lengths.max()), max(job.limit for job in jobs)
        like = {"device": model.device, "dtype": model.dtype}
        self._shared = torch.zeros(layers, 2, len(self._prompts), heads, longest, size, **like)
        self._own = torch.empty(layers, 2, len(jobs), heads, limit, size, **like)
        padding = torch.arange(longest, device=model.device) >= self._lengths[:, None]
        self._padding = torch.zeros_like(padding, **like).masked_fill_(padding, -torch.inf)[:, None, None]

    def prefill(self, budget: int) -> Tensor:
        """Read the prompts as prefix trees, and give each row's first logits."""
        last: dict[int, Tensor] = {}
        for packed in pack(self._prompts, budget=budget, reach=tree_reach(self._model)):
            paths = {self._prompts[prompt]: torch.tensor(path) for prompt, path in packed.paths.items()}
            states = tree_states(self._model, packed, partial(self._record, paths))
            last |= {number: states[path[-1]].clone() for number, path in paths.items()}
        logits: Tensor = self._model.get_output_embeddings()(torch.stack([last[n] for n in range(len(last))]))
        return logits[self._prompt_of]

    def step(self, tokens: Tensor) -> Tensor:
        positions = self._lengths[self._prompt_of] + self._steps
        self._steps += 1
        states = hidden_states(self._model, tokens[:, None], positions[:, None], self._attend)
        logits: Tensor = self._model.get_output_embeddings()(states[:, 0])
        return logits

    def drop(self, finished: Sequence[int]) -> list[int]:
        """Move the last rows into the finished rows' places. Returns the old number of each row that is left."""
        count, gone = len(self._prompt_of) - len(finished), set(finished)
        order = list(range(count))
        movers = (row for row in range(count, len(self._prompt_of)) if row not in gone)
        for hole, mover in zip(sorted(row for row in gone if row < count), movers, strict=True):
            order[hole] = mover
            self._own[:, :, hole, :, : self._steps] = self._own[:, :, mover, :, : self._steps]
        self._prompt_of, self._seat_of = self._prompt_of[order], self._seat_of[order]
        return order

    def _record(self, paths: dict[int, Tensor], layer: int, key: Tensor, value: Tensor) -> None:
        both = torch.cat([key, value])
        for number, path in paths.items():
            self._shared[layer, :, number, :, : len(path)] = both[:, :, path]

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        rows, heads, _one, size = key.shape
        own = self._own[layer, :, :rows, :, : self._steps]
        own[0, :, :, -1:], own[1, :, :, -1:] = key, value
        shared_keys, shared_values = self._shared[layer]

        query = query.reshape(rows, heads, -1, size) * scale  # [R, H, G, D]
        on_prompt = self._by_row(self._by_prompt(query) @ shared_keys.mT + self._padding)  # [R, H, G, L]
        weights = torch.cat([on_prompt, query @ own[0].mT], -1).softmax(-1, dtype=torch.float32).to(query.dtype)
        on_prompt, on_reply = weights.split([shared_keys.shape[-2], self._steps], -1)
        output: Tensor = self._by_row(self._by_prompt(on_prompt) @ shared_values) + on_reply @ own[1]
        return output.reshape(rows, 1, -1, size)

    def _by_prompt(self, rows: Tensor) -> Tensor:
        """[R, H, G, x] -> [P, H, N * G, x], so that one product serves all of a prompt's rows."""
        grid = rows.new_zeros(len(self._prompts), rows.shape[1], self._seats, *rows.shape[2:])
        grid[self._prompt_of, :, self._seat_of] = rows
        return grid.flatten(2, 3)

    def _by_row(self, grid: Tensor) -> Tensor:
        return torch.unflatten(grid, 2, (self._seats, -1))[self._prompt_of, :, self._seat_of]
