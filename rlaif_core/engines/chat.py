"""Text to tokens: one chat template for sampling, training, judging and evaluation."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from jinja2 import TemplateError

from rlaif_core.engines.loading import Model, Tokenizer
from rlaif_core.errors import InputError
from rlaif_core.messages import (
    THINK_CLOSE,
    THINK_OPEN,
    Message,
    Messages,
    as_dicts,
    as_messages,
    fold_system,
    has_system,
    is_one_turn,
    transcript,
)
from rlaif_core.protocols import Reply

Tokens = tuple[int, ...]

# Put inside a special token's spelling in a user's or a model's text. The two halves are tokenized
# apart, so they stay text. It is a noncharacter, which Unicode reserves for this kind of use.
_SEAM = "\ufdd0"


def _defuser(spellings: Iterable[str]) -> Callable[[str], str]:
    """A function that puts a seam into each of these spellings."""
    pattern = re.compile("|".join(re.escape(text) for text in spellings if len(text) > 1) or "(?!)")
    return lambda text: pattern.sub(lambda match: match[0][0] + _SEAM + match[0][1:], text)


class ChatFormat:
    def __init__(self, tokenizer: Tokenizer, model: Model, template_kwargs: Mapping[str, object]) -> None:
        self.tokenizer = tokenizer
        self._kwargs = {"enable_thinking": False, **template_kwargs}
        added, thinking = tokenizer.added_tokens_decoder, (THINK_OPEN, THINK_CLOSE)
        # The marks of thinking are part of a reply's text, also where the tokenizer calls them special.
        self._special = {i: t.content for i, t in added.items() if t.special and t.content not in thinking}
        self._defuse = _defuser(self._special.values())
        markup = f"{tokenizer.chat_template} {thinking}"
        self._defuse_markup = _defuser(t.content for t in added.values() if t.content.strip() and t.content in markup)
        ends = getattr(getattr(model, "generation_config", model.config), "eos_token_id", None)
        self._configured_ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]

    def prompt(self, messages: Messages) -> Tokens:
        """The tokens after which the reply starts."""
        if self.tokenizer.chat_template:
            return self._encode(self._render(messages, add_generation_prompt=True))
        text = transcript(messages) + ("" if is_one_turn(messages) else "\n\nAssistant:")
        before, after = self._frame
        return before + self.text(text) + after

    def question(self, text: str) -> Tokens:
        """A judge's prompt. The template's role and thinking marks stay text in it, even those not called special."""
        return self.prompt(as_messages(self._defuse_markup(text)))

    def conversation(self, messages: Messages) -> Tokens:
        return self._encode(self._render(messages, add_generation_prompt=False))

    def reply(self, reply: Reply) -> Tokens:
        """Tokenized apart from the prompt, whose tokens therefore never depend on the reply."""
        end = (self.end_token,) if reply.finished and self.end_token is not None else ()
        return self.opening(reply.text) + end

    def opening(self, text: str) -> Tokens:
        """A text at the start of a reply. SentencePiece puts a space before a text, but none after a line break."""
        lead, tokens = self.text(self._lead), self.text(self._lead + text)
        return tokens[len(lead) :] if tokens[: len(lead)] == lead else self.text(text)

    def text(self, text: str) -> Tokens:
        return self._encode(self._defuse(text))

    def decode(self, tokens: Tokens) -> str:
        shown = [token for token in tokens if token not in self._special]
        return str(self.tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def opens_thinking(self, prompt: Tokens) -> bool:
        """Whether the template has already opened the reply's thinking."""
        return bool(self.tokenizer.chat_template) and self.decode(prompt[-16:]).rstrip().endswith(THINK_OPEN)

    @cached_property
    def end_token(self) -> int | None:
        """The token with which the template ends the assistant's turn."""
        after: Tokens = ()
        if self.tokenizer.chat_template:
            turns = (Message("user", "Hello"), Message("assistant", "Farewell"))
            after = self._encode(self._render(turns, add_generation_prompt=False).rpartition("Farewell")[2])
        closing = [token for token in after if token in self._special or token in self._configured_ends]
        return next((token for token in (*closing, *self._configured_ends) if token is not None), None)

    @cached_property
    def stop_tokens(self) -> frozenset[int]:
        return frozenset(token for token in (self.end_token, *self._configured_ends) if token is not None)

    @cached_property
    def _frame(self) -> tuple[Tokens, Tokens]:
        """What a tokenizer without a template puts before and after a text, such as BOS."""
        bare, framed = self._encode("a"), tuple(self.tokenizer.encode("a"))
        start = framed.index(bare[0])
        return framed[:start], framed[start + len(bare) :]

    @cached_property
    def _lead(self) -> str:
        """The line break after which a reply starts, if the template has one."""
        return "\n" if self.decode(self.prompt(as_messages("Hello"))[-1:]).endswith("\n") else ""

    def _encode(self, text: str) -> Tokens:
        pieces = (self.tokenizer.encode(piece, add_special_tokens=False, verbose=False) for piece in text.split(_SEAM))
        return tuple(token for piece in pieces for token in piece)

    def _render(self, messages: Messages, *, add_generation_prompt: bool) -> str:
        turns = tuple(Message(role, self._defuse(content)) for role, content in messages)
        if has_system(turns) and not self._takes_system:
            turns = fold_system(turns)
        try:
            return self._apply(turns, add_generation_prompt)
        except TemplateError as error:
            raise InputError(
                f"The model's chat template refuses the prompt {transcript(messages)!r:.120}: {error}"
            ) from None

    @cached_property
    def _takes_system(self) -> bool:
        """Some templates refuse a system message, and some drop it. For those it joins the first turn."""
        try:
            return "Be brief" in self._apply((Message("system", "Be brief"), Message("user", "Hello")), True)
        except TemplateError:
            return False

    def _apply(self, turns: Messages, add_generation_prompt: bool) -> str:
        options = {**self._kwargs, "tokenize": False, "add_generation_prompt": add_generation_prompt}
        return str(self.tokenizer.apply_chat_template(as_dicts(turns), **options))
