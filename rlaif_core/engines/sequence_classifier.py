"""A sequence classifier on transformers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

import torch

from rlaif_core.engines.budget import Budget
from rlaif_core.engines.chat import ChatFormat
from rlaif_core.engines.loading import Kept, Model, Tokenizer, context_length, load_for_inference, load_tokenizer
from rlaif_core.engines.padding import Encoded, padded_batches
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.messages import Message, transcript
from rlaif_core.protocols import ClassifierInput
from rlaif_core.settings import ComputeSettings


class SequenceClassifier:
    def __init__(
        self, model: Model, tokenizer: Tokenizer, template_kwargs: Mapping[str, object] = {}, budget: int | None = None
    ) -> None:
        self._model, self._tokenizer, self._budget = model, tokenizer, Budget.on(model.device, budget)
        self._chat = ChatFormat(tokenizer, model, template_kwargs)
        self._context = min(tokenizer.model_max_length, context_length(model) or tokenizer.model_max_length)
        self.labels: Sequence[str] = [label for _, label in sorted(model.config.id2label.items())]
        self.multi_label: bool = model.config.problem_type == "multi_label_classification"

    @classmethod
    def load(
        cls,
        pinned: PinnedModel,
        compute: ComputeSettings,
        template_kwargs: Mapping[str, object] = {},
        kept: Kept | None = None,
    ) -> Self:
        return cls(
            load_for_inference(pinned, compute, kept), load_tokenizer(pinned), template_kwargs, compute.token_budget
        )

    def fits(self, item: ClassifierInput) -> bool:
        return bool(len(self._encode(item)["input_ids"]) <= self._context)

    def logits(self, items: Sequence[ClassifierInput]) -> list[list[float]]:
        return self._budget.run(partial(self._logits, [self._encode(item) for item in items]))

    @torch.inference_mode()
    def _logits(self, items: Sequence[Encoded], budget: int) -> list[list[float]]:
        found = torch.empty(len(items), len(self.labels))
        pad = getattr(self._model.config, "pad_token_id", None)
        for rows, batch in padded_batches(items, pad, budget, self._model.device):
            found[rows] = self._model(**batch).logits.float().cpu()
        return found.tolist()

    def _encode(self, item: ClassifierInput) -> Encoded:
        if isinstance(item[0], Message):
            if self._tokenizer.chat_template:
                return {"input_ids": self._chat.conversation(item)}
            item = (transcript(item[:-1]), item[-1].content)
        encoded = dict(self._tokenizer(*item, split_special_tokens=True, verbose=False))
        # An empty reply is no token at all to a tokenizer that adds none of its own, and a model needs one.
        return encoded if encoded["input_ids"] else {"input_ids": [self._tokenizer.eos_token_id or 0]}
