"""What the method asks of a model.

Long work has one shape: it takes hashable requests and yields each one back beside its result, in any
order. A result therefore cannot join the wrong request, and a caller can cache, shard or resume any
engine by wrapping it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from rlaif_core.messages import Messages
from rlaif_core.verdicts import Score, Verdict


@dataclass(frozen=True)
class Draw:
    """A request for one reply."""

    prompt: Messages
    seed: int


@dataclass(frozen=True)
class Completion:
    text: str
    answer: str  # the text without its thinking
    finish_reason: Literal["stop", "length", "prompt_too_long", "refused"]  # only a server refuses
    tokens: int


@dataclass(frozen=True)
class Case:
    """What a judge sees: two replies in the order shown, or one for a pointwise judge."""

    prompt: Messages
    replies: tuple[str, ...]
    reference: str = ""


@dataclass(frozen=True)
class Reply:
    prompt: Messages
    text: str
    finished: bool = True


class CandidateSampler(Protocol):
    def __call__(self, draws: Sequence[Draw], /) -> Iterable[tuple[Draw, Completion]]: ...


class Judge(Protocol):
    """Gives a verdict on two replies, or a score on one."""

    def __call__(self, cases: Sequence[Case], /) -> Iterable[tuple[Case, Verdict | Score]]: ...


class ReplyScorer(Protocol):
    """Gives each reply's mean token log-probability, or None where no token of it can be scored."""

    def __call__(self, replies: Sequence[Reply], /) -> Iterable[tuple[Reply, float | None]]: ...


class JudgeGenerator(Protocol):
    """A language model, as the `json`, `logprob` and `rubric` modes use it."""

    def fits(self, question: str, answer_tokens: int) -> bool: ...

    def write(self, questions: Sequence[str], max_tokens: int) -> Iterable[tuple[int, Completion]]:
        """Greedy answers, each beside its question's index. An engine may hold them to the JSON of a verdict."""

    def label_probabilities(
        self, questions: Sequence[str], labels: Sequence[str], max_tokens: int
    ) -> Iterable[tuple[int, list[float]]]:
        """How likely each answer is to open with each label, after up to `max_tokens` of thinking; by index."""


ClassifierInput = tuple[str, ...] | Messages  # one text, a pair of texts, or a conversation


class Classifier(Protocol):
    labels: Sequence[str]
    multi_label: bool

    def fits(self, item: ClassifierInput) -> bool: ...

    def logits(self, items: Sequence[ClassifierInput]) -> list[list[float]]: ...
