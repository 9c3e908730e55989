"""The training loop: AdamW with a linear decay, over whole prompts.

The reference is the policy before its first step. Its scores are taken then, so no second model is held.
Gradients are not clipped, as that would undo the pairs' weights.
"""

import math
import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlaif_core.engines.scoring import Continuation, log_probabilities
from rlaif_core.errors import RlaifError
from rlaif_core.settings import TrainSettings
from rlaif_core.training.activations import recompute_layers, tokens_that_fit
from rlaif_core.training.groups import Group, merge
from rlaif_core.training.loss import dpo_loss
from rlaif_core.training.policy import TrainablePolicy
from rlaif_core.training.team import Team

_LEAST_USEFUL_BUDGET = 1024  # below it, recomputing activations is the cheaper way to save memory


class Trainer:
    def __init__(
        self, policy: TrainablePolicy, groups: Sequence[Group], settings: TrainSettings, seed: int, team: Team
    ) -> None:
        self._policy, self._settings, self._team = policy, settings, team
        self._model, self._budget = policy.engine.model, policy.engine.budget
        self._parameters = {name: value for name, value in self._model.named_parameters() if value.requires_grad}
        self._optimizer = torch.optim.AdamW(self._parameters.values(), lr=settings.rate, weight_decay=0.0, fused=True)
        self.history: list[dict[str, float]] = []

        shuffler, size = random.Random(seed), settings.prompts_per_step
        orders = [shuffler.sample(groups, len(groups)) for _ in range(settings.epochs)]
        self.steps = [team.share(order[i : i + size]) for order in orders for i in range(0, len(order), size)]
        self._epoch = self.steps[: len(self.steps) // settings.epochs]
        # One divisor for every step, so that a pair's pull depends on its weight and not on its company.
        self._pairs_per_step = sum(len(group.pairs) for group in groups) / len(self._epoch)
        self._reference: dict[Continuation, float] = {}
        self._replies = Group([pair for group in groups for pair in group.pairs]).replies

        longest = max(Group([pair]).tokens for group in groups for pair in group.pairs)
        if (fitting := tokens_that_fit(self._model, team.size)) < max(longest, _LEAST_USEFUL_BUDGET):
            recompute_layers(self._model)
        else:
            self._budget.tokens = min(self._budget.tokens, fitting)
        self._roomy = self._budget.tokens

    def score_reference(self) -> Iterator[float]:
        """Take the reference scores that are missing, yielding the share that is done."""
        for step in self._epoch:
            if scores := self._team.gather(self._budget.run(partial(self._missing_scores, step))):
                self._reference.update(scores)
                yield len(self._reference) / len(self._replies)

    def train(self) -> Iterator[float]:
        """Take the steps that are left, yielding the share that is done."""
        for number in range(len(self.history), len(self.steps)):
            rate = self._settings.rate * (1 - number / len(self.steps))
            pairs = self._team.gather(self._budget.run(partial(self.backward, self.steps[number])))
            loss, margin = torch.tensor(pairs).mean(0).tolist()
            if not math.isfinite(loss):
                raise RlaifError(f"The loss is {loss} at step {number + 1}. Lower train.learning_rate.")
            self._team.add_gradients(list(self._parameters.values()))
            self._optimizer.param_groups[0]["lr"] = rate
            self._optimizer.step()
            self.history.append({"step": number + 1, "loss": loss, "reward_margin": margin, "learning_rate": rate})
            yield len(self.history) / len(self.steps)
        self._team.gather([])  # GPUs work asynchronously, and no member may leave before the last sum has reached all

    def backward(self, step: Sequence[Group], budget: int) -> list[list[float]]:
        """Set the gradient to that of these prompts. Returns each pair's unweighted loss and reward margin."""
        self._optimizer.zero_grad()
        if budget < self._roomy:  # memory has run out
            recompute_layers(self._model)
        found = []
        for group in merge(step, budget):
            replies = group.replies
            place = {reply: index for index, reply in enumerate(replies)}
            scores = self._scores(replies, budget)
            log_ratios = scores - scores.new_tensor([self._reference[reply] for reply in replies])
            pairs = torch.tensor([(place[pair.chosen], place[pair.rejected]) for pair in group.pairs])
            losses, margins = dpo_loss(log_ratios, pairs.to(scores.device), self._settings.beta)
            weights = scores.new_tensor([pair.weight for pair in group.pairs])
            torch.autograd.backward((weights * losses).sum() / self._pairs_per_step)
            found += torch.stack([losses, margins], -1).tolist()
        return found

    @torch.no_grad()
    def _missing_scores(self, step: Sequence[Group], budget: int) -> list[tuple[Continuation, float]]:
        """In the packs of the first epoch, so that in 16 bits too the first loss is ln 2."""
        found: list[tuple[Continuation, float]] = []
        for group in merge(step, budget):
            if replies := [reply for reply in group.replies if reply not in self._reference]:
                found += zip(replies, self._scores(replies, budget).tolist(), strict=True)
        return found

    def _scores(self, replies: Sequence[Continuation], budget: int) -> Tensor:
        with torch.autocast(self._model.device.type, torch.bfloat16, enabled=self._policy.mixed_precision):
            return log_probabilities(self._model, replies, budget)

    @property
    def precision(self) -> str:
        """What `dtype: auto` came to on this device. Reference scores hold only in their own."""
        return "mixed" if self._policy.mixed_precision else str(self._model.dtype)

    def state(self) -> dict[str, Any]:
        """All that `restore` needs. The data order and the schedule follow from the seed and the history's length."""
        return {
            "parameters": {name: value.detach() for name, value in self._parameters.items()} if self.history else {},
            "optimizer": self._optimizer.state_dict(),
            "reference": [self._reference.get(reply) for reply in self._replies],
            "history": self.history,
            "precision": self.precision,
        }

    def restore(self, state: dict[str, Any]) -> None:
        with torch.no_grad():
            for name, value in state["parameters"].items():
                self._parameters[name].copy_(value)
        self._optimizer.load_state_dict(state["optimizer"])
        scores = zip(self._replies, state["reference"], strict=True)
        self._reference = {reply: score for reply, score in scores if score is not None}
        self.history = state["history"]
