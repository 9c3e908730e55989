"""What a server answers to one chat request."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Annotated, Literal, Self, TypeGuard

from pydantic import AliasPath, BaseModel, BeforeValidator, Field

from rlaif_core.messages import THINK_CLOSE, THINK_OPEN, answer_of
from rlaif_core.verdicts import letter_cases


def _text(value: object) -> object:
    """JSON can spell null, and half of a character."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else "" if value is None else value


Text = Annotated[str, BeforeValidator(_text)]


class Token(BaseModel):
    token: Text
    logprob: float | None = None  # llama.cpp writes minus infinity as null
    top_logprobs: list["Token"] | None = None


class _Message(BaseModel):
    content: Text = ""
    refusal: Text = ""
    reasoning: Text = ""  # vLLM and Ollama
    reasoning_content: Text = ""  # llama.cpp


class _Response(BaseModel):
    message: _Message = Field(validation_alias=AliasPath("choices", 0, "message"))
    finish_reason: Text = Field("", validation_alias=AliasPath("choices", 0, "finish_reason"))
    tokens: list[Token] | None = Field(None, validation_alias=AliasPath("choices", 0, "logprobs", "content"))
    prompt_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"))
    completion_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "completion_tokens"))
    model: Text = ""


@dataclass(frozen=True)
class Answer:
    content: str
    ending: Literal["stop", "length", "refused", "prompt_too_long"]
    reasoning: str = ""  # thinking that the server has set apart
    tokens: list[Token] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    model: str = ""

    @classmethod
    def parse(cls, body: object) -> Self:
        """Raises ValueError unless the body is a finished chat completion."""
        found = _Response.model_validate(body)
        if found.finish_reason in ("abort", "error"):
            raise ValueError("the server gave up on this request")
        message = found.message
        refused = message.refusal or found.finish_reason == "content_filter"
        return cls(
            message.refusal or message.content,
            "refused" if refused else "length" if found.finish_reason == "length" else "stop",
            message.reasoning or message.reasoning_content,
            found.tokens or [],
            found.prompt_tokens or 0,
            found.completion_tokens or 0,
            found.model,
        )

    @property
    def text(self) -> str:
        """The reply with its thinking, as a local model writes it."""
        if not self.reasoning:
            return self.content
        return f"{THINK_OPEN}\n{self.reasoning.strip()}" + (self.content and f"\n{THINK_CLOSE}\n\n{self.content}")

    @property
    def answer(self) -> str:
        """Thinking that closes without having opened was opened by the chat template."""
        return answer_of(self.content, thinking=THINK_CLOSE in self.content and THINK_OPEN not in self.content)

    @property
    def thinks(self) -> bool:
        return self.answer != self.text.strip()

    def label_probabilities(self, labels: Sequence[str]) -> list[float]:
        """At the answer's first token."""
        options = self._opening() if self.answer and self.ending != "refused" else []
        chances = [(option.token.strip(), math.exp(min(p, 0))) for option in options if _finite(p := option.logprob)]
        return [math.fsum(chance for text, chance in chances if text in letter_cases(label)) for label in labels]

    def _opening(self) -> list[Token]:
        """The likeliest tokens where the answer starts. Only some servers list the thinking's tokens too."""
        spelled, start = "".join(token.token for token in self.tokens), 0
        if self.thinks:
            closed = re.search(rf"{THINK_CLOSE}\s*", spelled)
            start = closed.end() if closed else spelled.rfind(self.answer)
        if not 0 <= start < len(spelled):
            return []
        ends = list(accumulate(len(token.token) for token in self.tokens))
        return self.tokens[bisect_right(ends, start)].top_logprobs or []


def _finite(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)
