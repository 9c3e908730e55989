"""A served model as a judge."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from threading import Event, Lock

from rlaif_core.cost import estimate_tokens
from rlaif_core.errors import InputError
from rlaif_core.judges.modes import MODES
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case, Completion
from rlaif_core.served.answers import Answer
from rlaif_core.served.calls import FailedCall, call_all
from rlaif_core.served.dialect import Request
from rlaif_core.served.server import Server
from rlaif_core.settings import JudgeSettings
from rlaif_core.verdicts import MIN_LABEL_MASS, Score, Verdict

TOP_LOGPROBS = 20  # the most that OpenAI gives, and vLLM by default
SHORTENING = 1.25  # between one length limit and the next
CONTEXT_SLACK = 1.5  # for the error in `estimate_tokens`

_FIELDS = {
    "preferred": {"type": "string", "enum": ["A", "B", "tie"]},
    "margin": {"type": "number", "minimum": 0, "maximum": 1},
    "reason": {"type": "string"},
}
_SCHEMA = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS), "additionalProperties": False}
_VERDICT_FORMAT = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": _SCHEMA}}

# A server reads a special token's spelling in a message as that token. Its tokenizer is out of reach, so whatever
# looks like one gets a zero-width space after its first character.
_SEAM = "\u200b"
_MARKUP = re.compile(
    r"<(?=[|\uff5c][^\s<>]+>|[^\s<>]+[|\uff5c]>|/?(?:s|bos|eos|pad|unk|think|tool_\w+|(?:start|end)_of_\w+)>)"
    r"|\[(?=/?(?:INST|THINK|SYSTEM_PROMPT|TOOL_[A-Z]+)\])"
)


def judge_on(server: Server, settings: JudgeSettings, cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict | Score]]:
    """Only the server can count tokens, so a case that it refuses as too long is shortened and asked again.

    The limits are a fixed ladder. A case thus ends on the same rung in both orders, whatever else is judged with it.
    """
    model, waiting = _Generator(server, settings.context), dict.fromkeys(cases)
    while waiting:
        for case, judged in MODES[settings.mode](model, settings, list(waiting)):
            del waiting[case]
            yield case, judged
        model.lower_limit()


class _Generator:
    """A JudgeGenerator that passes over the questions that are too long for the server."""

    def __init__(self, server: Server, context: int | None) -> None:
        self._server, self._context = server, context or math.inf
        self._limit, self._longest_refused = math.inf, 0
        self._thinks: bool | None = None
        self._learning = Lock()

    def lower_limit(self) -> None:
        rungs = (SHORTENING**step for step in range(100, 0, -1))
        self._limit = next((rung for rung in rungs if rung < self._longest_refused), 0)
        self._longest_refused = 0

    def fits(self, question: str, answer_tokens: int) -> bool:
        tokens = CONTEXT_SLACK * estimate_tokens(question) + answer_tokens
        return len(question) <= self._limit and tokens <= self._context

    def write(self, questions: Sequence[str], max_tokens: int) -> Iterator[tuple[int, Completion]]:
        def ask(question: str, stop: Event) -> Answer:
            wanted = {"temperature": 0, "response_format": _VERDICT_FORMAT}
            return self._server.ask(Request(as_messages(question), max_tokens, {}, wanted), stop)

        for index, found in self._answers(ask, questions):
            # Without its seams, a verdict that the judge quotes from a candidate is known for a quotation.
            answer = "" if found.ending == "refused" else re.sub(rf"(?<=[<\[]){_SEAM}", "", found.answer)
            text = found.text or ("(refused by a content policy)" if found.ending == "refused" else "")
            yield (
                index,
                Completion(text, answer, "stop" if found.ending == "stop" else "length", found.completion_tokens),
            )

    def label_probabilities(
        self, questions: Sequence[str], labels: Sequence[str], max_tokens: int
    ) -> Iterator[tuple[int, list[float]]]:
        def ask_for(tokens: int, question: str, stop: Event) -> Answer:
            needed = {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
            found = self._server.ask(Request(as_messages(question), tokens, needed, {"temperature": 0}), stop)
            if found.answer and found.ending != "refused" and not any(token.top_logprobs for token in found.tokens):
                raise InputError(
                    f"{self._server.url} returns no logprobs, which the modes logprob and rubric need. "
                    "Set the judge's mode to json."
                )
            return found

        def vote(question: str, stop: Event) -> Answer:
            """One token is enough unless the judge thinks. A first token that is no label may be the sign of that."""
            if stop.is_set():
                raise FailedCall("The call was given up.")
            if self._thinks:
                return ask_for(max_tokens, question, stop)
            found = ask_for(1, question, stop)
            unlabelled = sum(found.label_probabilities(labels)) < MIN_LABEL_MASS
            if found.ending == "length" and (found.thinks or (unlabelled and self._thinks is None)):
                found = ask_for(max_tokens, question, stop)
            if found.ending in ("stop", "length"):
                self._thinks = self._thinks or found.thinks
            return found

        def ask(question: str, stop: Event) -> Answer:
            """Questions go one at a time until an answer has shown whether the judge thinks."""
            with self._learning:
                if self._thinks is None:
                    return vote(question, stop)
            return vote(question, stop)

        return ((index, found.label_probabilities(labels)) for index, found in self._answers(ask, questions))

    def _answers(self, ask: Callable[[str, Event], Answer], questions: Sequence[str]) -> Iterator[tuple[int, Answer]]:
        def call(index: int, stop: Event) -> Answer:
            return ask(_MARKUP.sub(rf"\g<0>{_SEAM}", questions[index]), stop)

        # Sorted, questions that start alike follow each other while the server still has their prefix.
        order = sorted(range(len(questions)), key=questions.__getitem__)
        for index, answer in call_all(call, order, self._server.settings.concurrency):
            if answer.ending == "prompt_too_long":
                self._longest_refused = max(self._longest_refused, len(questions[index]))
            else:
                yield index, answer
