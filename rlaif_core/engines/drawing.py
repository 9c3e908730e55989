"""Draw next tokens. Each reply has its own random stream, so it does not depend on its batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlaif_core.engines.chat import Tokens
from rlaif_core.errors import RlaifError


class Job(NamedTuple):
    prompt: Tokens
    seed: int
    limit: int  # of new tokens


def random_streams(jobs: Sequence[Job]) -> Tensor:
    """One uniform number for each job and step."""
    steps = max(job.limit for job in jobs)
    return torch.from_numpy(np.stack([np.random.default_rng(job.seed).random(steps, np.float32) for job in jobs]))


@dataclass(frozen=True)
class DrawRule:
    """Temperature, then top-k, then top-p, in transformers' order. The default is greedy."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0

    def draw(self, logits: Tensor, uniforms: Tensor) -> Tensor:
        vocabulary = logits.shape[-1]
        best, tokens = logits.topk(min(self.top_k or vocabulary, vocabulary) if self.temperature else 1)
        if not best[:, 0].isfinite().all():
            raise RlaifError(
                "The model's logits are not finite. "
                "Set compute.dtype to float32 or, after training, lower train.learning_rate."
            )
        if not self.temperature:
            return tokens[:, 0]
        probabilities = (best.float() / self.temperature).softmax(-1)
        if self.top_p < 1:
            probabilities *= probabilities.cumsum(-1) - probabilities < self.top_p
        cumulative = probabilities.cumsum(-1)
        place = torch.searchsorted(cumulative, uniforms.to(logits.device)[:, None] * cumulative[:, -1:])
        return tokens.gather(-1, place)[:, 0]
