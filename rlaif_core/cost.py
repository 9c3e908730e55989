"""What requests would cost, estimated without a server or a tokenizer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rlaif_core.judges.templates import question
from rlaif_core.messages import transcript
from rlaif_core.protocols import Case, Draw
from rlaif_core.settings import JudgeSettings, SamplingSettings

TEXT_BYTES_PER_TOKEN = 4
TEMPLATE_TOKENS = 30  # a chat template's role marks and default system message


@dataclass(frozen=True)
class Cost:
    calls: int
    prompt_tokens: int
    completion_tokens: int  # at most


def estimate_tokens(prompt: str) -> int:
    return TEMPLATE_TOKENS + math.ceil(len(prompt.encode()) / TEXT_BYTES_PER_TOKEN)


def sampling_cost(settings: SamplingSettings, draws: Sequence[Draw]) -> Cost:
    return _cost([transcript(draw.prompt) for draw in draws], settings.max_new_tokens)


def judging_cost(settings: JudgeSettings, cases: Sequence[Case]) -> Cost:
    if settings.is_class:
        return Cost(len(cases), 0, 0)
    principles = settings.principles if settings.mode == "rubric" else [None]
    questions = [question(settings, case, principle) for case in cases for principle in principles]
    may_think = settings.endpoint or settings.chat_template_kwargs.get("enable_thinking")  # before its one label
    return _cost(questions, settings.max_tokens if settings.mode == "json" or may_think else 1)


def calls_per_case(settings: JudgeSettings) -> int:
    return len(settings.principles) if settings.mode == "rubric" else 1


def _cost(prompts: Sequence[str], answer_tokens: int) -> Cost:
    return Cost(len(prompts), sum(map(estimate_tokens, prompts)), len(prompts) * answer_tokens)
