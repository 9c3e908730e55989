"""A served model as a sampler. Each candidate is a call of its own with its own seed, so `n` is never needed."""

from collections.abc import Iterator, Sequence
from threading import Event

from rlaif_core.protocols import Completion, Draw
from rlaif_core.served.calls import call_all
from rlaif_core.served.dialect import Request
from rlaif_core.served.server import Server
from rlaif_core.settings import SamplingSettings


def sample_on(server: Server, settings: SamplingSettings, draws: Sequence[Draw]) -> Iterator[tuple[Draw, Completion]]:
    def complete(draw: Draw, stop: Event) -> Completion:
        needed = {"temperature": settings.temperature, "top_p": settings.top_p}
        wanted = {"seed": draw.seed, "top_k": settings.top_k, "min_p": 0.0}  # llama.cpp's own min_p is 0.05
        answer = server.ask(Request(draw.prompt, settings.max_new_tokens, needed, wanted), stop)
        return Completion(answer.text, answer.answer, answer.ending, answer.completion_tokens)

    # Sorted, prompts that start alike follow each other while the server still has their prefix.
    return call_all(complete, sorted(draws, key=lambda draw: draw.prompt), server.settings.concurrency)
