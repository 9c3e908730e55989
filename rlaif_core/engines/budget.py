"""The token budget: how much goes through a model at once. It changes speed and memory, and no result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch

from rlaif_core.engines.devices import free_bytes, is_out_of_memory, release_memory
from rlaif_core.errors import RlaifError

Found = TypeVar("Found")

BYTES_PER_TOKEN = 2**20  # what a token of the budget may cost, in activations or in the sampler's cache
_MOST_ON_CPU, _MOST = 2048, 16_384  # beyond them, larger batches are no faster


def tokens_within(memory: int, bytes_per_token: int) -> int:
    """What half of `memory` holds, rounded down to a power of two, so that like runs get the same number."""
    return 1 << max(memory // (2 * bytes_per_token), 1).bit_length() - 1


@dataclass
class Budget:
    device: torch.device
    tokens: int

    @classmethod
    def on(cls, device: torch.device, asked: int | None) -> "Budget":
        """For a model that is already loaded."""
        most = _MOST_ON_CPU if device.type == "cpu" else _MOST
        return cls(device, asked or min(tokens_within(free_bytes(device), BYTES_PER_TOKEN), most))

    def run(self, work: Callable[[int], Found]) -> Found:
        (found,) = self.stream(lambda tokens: [work(tokens)])
        return found

    def stream(self, work: Callable[[int], Iterable[Found]]) -> Iterator[Found]:
        """Whenever memory runs out, halve the budget for good and call `work` again, for what it has not yielded."""
        before = self.tokens
        while True:
            try:
                yield from work(self.tokens)
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            release_memory(self.device)  # only here, as the error's traceback held the tensors
            if self.tokens == 1:
                self.tokens = before  # the fault is that sequence's
                raise RlaifError(
                    f"One sequence alone does not fit in the memory of {self.device}. Remove the longest prompts, "
                    "lower sampling.max_new_tokens or train.max_length, or use a smaller model or a larger device."
                )
            self.tokens //= 2
