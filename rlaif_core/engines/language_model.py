"""A causal or encoder-decoder model on transformers, as a sampler, a scorer and a judge."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Self

import torch
from torch import Tensor

from rlaif_core.engines.budget import Budget
from rlaif_core.engines.chat import ChatFormat, Tokens
from rlaif_core.engines.decoding import decode
from rlaif_core.engines.drawing import DrawRule, Job
from rlaif_core.engines.loading import Kept, Model, Tokenizer, context_length, load_for_inference, load_tokenizer
from rlaif_core.engines.padding import padded_batches
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.engines.scoring import Continuation, log_probabilities
from rlaif_core.messages import THINK_CLOSE, THINK_OPEN, answer_of
from rlaif_core.protocols import Completion, Draw, Reply
from rlaif_core.settings import ComputeSettings, SamplingSettings
from rlaif_core.verdicts import letter_cases


class LanguageModel:
    def __init__(
        self, model: Model, tokenizer: Tokenizer, template_kwargs: Mapping[str, object] = {}, budget: int | None = None
    ) -> None:
        self.model, self.budget = model, Budget.on(model.device, budget)
        self.chat = ChatFormat(tokenizer, model, template_kwargs)
        self.context: int = context_length(model) or tokenizer.model_max_length
        self._encoder_decoder: bool = model.config.is_encoder_decoder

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

    def sample(self, draws: Sequence[Draw], settings: SamplingSettings) -> Iterator[tuple[Draw, Completion]]:
        prompts = {prompt: self.chat.prompt(prompt) for prompt in {draw.prompt for draw in draws}}
        jobs = [Job(prompts[draw.prompt], draw.seed, settings.max_new_tokens) for draw in draws]
        rule = DrawRule(settings.temperature, settings.top_k, settings.top_p)
        return ((draws[index], completion) for index, completion in self._complete(jobs, rule))

    def continuation(self, reply: Reply, max_length: int | None = None) -> Continuation:
        """A reply's tokens after its prompt's, cut where the two together reach the length limit."""
        prompt = self.chat.prompt(reply.prompt)
        room = min(self.context, max_length or self.context) - len(prompt)
        return Continuation(prompt, self.chat.reply(reply)[: max(room, 0)])

    @torch.inference_mode()
    def score(self, replies: Sequence[Reply]) -> list[tuple[Reply, float | None]]:
        scorable = {reply: found for reply in replies if (found := self.continuation(reply)).tokens}
        sums = self.budget.run(partial(log_probabilities, self.model, list(scorable.values()))).tolist()
        means = {reply: total / len(found.tokens) for (reply, found), total in zip(scorable.items(), sums, strict=True)}
        return [(reply, means.get(reply)) for reply in replies]

    def fits(self, question: str, answer_tokens: int) -> bool:
        return self._room(self.chat.question(question)) >= answer_tokens

    def write(self, questions: Sequence[str], max_tokens: int) -> Iterator[tuple[int, Completion]]:
        return self._complete([Job(self.chat.question(text), 0, max_tokens) for text in questions], DrawRule())

    @torch.inference_mode()
    def label_probabilities(
        self, questions: Sequence[str], labels: Sequence[str], max_tokens: int
    ) -> list[tuple[int, list[float]]]:
        prompts = [self.chat.question(question) for question in questions]
        spellings = self._spellings(labels)
        tokens = [token for spelled in spellings for token in spelled]
        think = self.chat.opening(THINK_OPEN)[0]
        found = self._next_token_probabilities(prompts, [*tokens, think])

        # A judge that thinks first is read after its thinking. One that never ends it gets no probability.
        thinkers = {
            index: Job(prompt, 0, max_tokens)
            for index, prompt in enumerate(prompts)
            if not self._encoder_decoder and (self.chat.opens_thinking(prompt) or found[index, -1] > 0.5)
        }
        found[list(thinkers)] = 0.0
        if thought := {
            i: prompts[i] + end for i, new in self._decode(thinkers, DrawRule()) if (end := self._thinking(new))
        }:
            found[list(thought)] = self._next_token_probabilities(list(thought.values()), [*tokens, think])
        by_label = found[:, :-1].split([len(spelled) for spelled in spellings], -1)
        return list(enumerate(torch.stack([part.sum(-1) for part in by_label], -1).tolist()))

    def _room(self, prompt: Tokens) -> int:
        """How many tokens can follow a prompt."""
        if self._encoder_decoder:
            return self.context if len(prompt) <= self.context else 0
        return self.context - len(prompt)

    def _decode(self, jobs: Mapping[int, Job], rule: DrawRule) -> Iterator[tuple[int, Tokens]]:
        fitted = {key: job._replace(limit=min(job.limit, self._room(job.prompt))) for key, job in jobs.items()}
        yield from ((key, ()) for key, job in fitted.items() if job.limit < 1)
        left = {key: job for key, job in fitted.items() if job.limit >= 1}
        stops = self.chat.stop_tokens
        for key, tokens in self.budget.stream(lambda budget: decode(self.model, dict(left), rule, stops, budget)):
            yield key, tokens
            del left[key]

    def _complete(self, jobs: Sequence[Job], rule: DrawRule) -> Iterator[tuple[int, Completion]]:
        for index, tokens in self._decode(dict(enumerate(jobs)), rule):
            if not tokens:
                yield index, Completion("", "", "prompt_too_long", 0)
                continue
            stopped = tokens[-1] in self.chat.stop_tokens
            text = self.chat.decode(tokens[:-1] if stopped else tokens)
            answer = answer_of(text, thinking=self.chat.opens_thinking(jobs[index].prompt))
            yield index, Completion(text, answer, "stop" if stopped else "length", len(tokens))

    def _thinking(self, tokens: Tokens) -> Tokens:
        """The tokens before the answer's first one, or none if no answer follows the thinking."""

        def answered(last: int) -> bool:
            return bool(self.chat.decode(tokens[: last + 1]).partition(THINK_CLOSE)[2].strip())

        first = bisect_left(range(len(tokens)), True, key=answered)
        return tokens[:first] if first < len(tokens) else ()

    def _spellings(self, labels: Sequence[str]) -> list[list[int]]:
        """The tokens that can open each label, and no other label."""
        found = []
        for label in labels:
            texts = [space + case for case in letter_cases(label) for space in ("", " ")]
            encoded = {*map(self.chat.text, texts), *map(self.chat.opening, texts)}
            whole = {tokens[0] for tokens in encoded if len(tokens) == 1}
            found.append(whole or {tokens[0] for tokens in encoded})
        return [sorted(token for token in own if sum(token in other for other in found) == 1) for own in found]

    def _next_token_probabilities(self, prompts: Sequence[Tokens], tokens: Sequence[int]) -> Tensor:
        return self.budget.run(partial(self._read_next_token, prompts, tokens))

    def _read_next_token(self, prompts: Sequence[Tokens], tokens: Sequence[int], budget: int) -> Tensor:
        if not self._encoder_decoder:
            continuations = [Continuation(prompt, (token,)) for prompt in prompts for token in tokens]
            return log_probabilities(self.model, continuations, budget).view(-1, len(tokens)).exp().cpu()
        config, found = self.model.generation_config, torch.full((len(prompts), len(tokens)), math.nan)
        opening = [token for token in (config.decoder_start_token_id, config.forced_bos_token_id) if token is not None]
        encoded = [{"input_ids": prompt} for prompt in prompts]
        for rows, batch in padded_batches(encoded, self.chat.tokenizer.pad_token_id, budget, self.model.device):
            start = torch.tensor([opening] * len(rows), device=self.model.device)
            logits = self.model(**batch, decoder_input_ids=start, use_cache=False).logits[:, -1]
            found[rows] = logits.float().softmax(-1)[:, tokens].cpu()
        return found
