"""The training loop: AdamW with a linear decay, over whole prompts.

The reference is the policy before its first step. Its scores are taken then, so no second model is held.
Gradients are not clipped, as that would undo the pairs' weights.
"""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from rlaif_core.engines.loading import Model
from rlaif_core.engines.scoring import Continuation, log_probabilities
from rlaif_core.errors import RlaifError
from rlaif_core.settings import TrainSettings
from rlaif_core.training.groups import Group, merge
from rlaif_core.training.loss import dpo_loss


class Trainer:
    def __init__(
        self, model: Model, groups: Sequence[Group], settings: TrainSettings, *, seed: int, budget: int
    ) -> None:
        self._model, self._settings, self._budget = model, settings, budget
        self._parameters = {name: value for name, value in model.named_parameters() if value.requires_grad}
        self._optimizer = torch.optim.AdamW(self._parameters.values(), lr=settings.rate, weight_decay=0.0, fused=True)
        self.history: list[dict[str, float]] = []

        shuffler, size = random.Random(seed), settings.prompts_per_step
        orders = [shuffler.sample(groups, len(groups)) for _ in range(settings.epochs)]
        self.steps = [list(merge(order[i : i + size], budget)) for order in orders for i in range(0, len(order), size)]
        self._epoch = self.steps[: len(self.steps) // settings.epochs]
        # One divisor for every step, so that a pair's pull depends on its weight and not on its company.
        self._pairs_per_step = sum(len(group.pairs) for group in groups) / len(self._epoch)
        self._reference: dict[Continuation, float] = {}
        self._replies = Group([pair for group in groups for pair in group.pairs]).replies

    def score_reference(self) -> Iterator[float]:
        """Take the reference scores that are missing, yielding the share that is done."""
        for group in (group for step in self._epoch for group in step):
            if replies := [reply for reply in group.replies if reply not in self._reference]:
                with torch.no_grad():
                    scores = log_probabilities(self._model, replies, self._budget)
                self._reference.update(zip(replies, scores.tolist(), strict=True))
                yield len(self._reference) / len(self._replies)

    def train(self) -> Iterator[float]:
        """Take the steps that are left, yielding the share that is done."""
        for number in range(len(self.history), len(self.steps)):
            rate = self._settings.rate * (1 - number / len(self.steps))
            losses, margins = map(torch.cat, zip(*map(self.backward, self.steps[number]), strict=True))
            loss = losses.mean().item()
            if not math.isfinite(loss):
                raise RlaifError(f"The loss is {loss} at step {number + 1}. Lower train.learning_rate.")
            self._optimizer.param_groups[0]["lr"] = rate
            self._optimizer.step()
            self._optimizer.zero_grad()
            self.history.append(
                {"step": number + 1, "loss": loss, "reward_margin": margins.mean().item(), "learning_rate": rate}
            )
            yield len(self.history) / len(self.steps)

    def backward(self, group: Group) -> tuple[Tensor, Tensor]:
        """Add a group's gradient. Returns its pairs' unweighted losses and reward margins."""
        replies = group.replies
        place = {reply: index for index, reply in enumerate(replies)}
        scores = log_probabilities(self._model, replies, self._budget)
        log_ratios = scores - scores.new_tensor([self._reference[reply] for reply in replies])
        pairs = torch.tensor([(place[pair.chosen], place[pair.rejected]) for pair in group.pairs], device=scores.device)
        losses, margins = dpo_loss(log_ratios, pairs, self._settings.beta)
        weights = scores.new_tensor([pair.weight for pair in group.pairs])
        torch.autograd.backward((weights * losses).sum() / self._pairs_per_step)
        return losses.detach(), margins.detach()

    def state(self) -> dict[str, Any]:
        """All that `restore` needs. The data order and the schedule follow from the seed and the history's length."""
        return {
            "parameters": {name: value.detach() for name, value in self._parameters.items()} if self.history else {},
            "optimizer": self._optimizer.state_dict(),
            "reference": [self._reference.get(reply) for reply in self._replies],
            "history": self.history,
        }

    def restore(self, state: dict[str, Any]) -> None:
        with torch.no_grad():
            for name, value in state["parameters"].items():
                self._parameters[name].copy_(value)
        self._optimizer.load_state_dict(state["optimizer"])
        scores = zip(self._replies, state["reference"], strict=True)
        self._reference = {reply: score for reply, score in scores if score is not None}
        self.history = state["history"]
