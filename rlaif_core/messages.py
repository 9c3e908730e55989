"""Chat messages, the one form that a prompt takes inside the library."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

SIDES = ("chosen", "rejected")  # the two replies of a preference pair
THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "model", "bot", "ai"), "assistant"),
}


class Message(NamedTuple):
    role: str
    content: str


Messages = tuple[Message, ...]


def as_messages(value: object, role: str = "user") -> Messages:
    """Read a string as one turn of `role`, or a list of `{role, content}` or ShareGPT's `{from, value}`."""
    if isinstance(value, str):
        return (Message(role, value),)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return tuple(_message(turn) for turn in value)
    raise ValueError(f"expected text or a list of messages, found {value!r:.80}")


def _message(turn: object) -> Message:
    match turn:
        case {"role": str(speaker), "content": content} | {"from": str(speaker), "value": content}:
            parts = [_text(part) for part in content] if isinstance(content, list) else [content]
            if (role := _ROLES.get(speaker.strip().lower())) and all(isinstance(part, str) for part in parts):
                return Message(role, "\n".join(parts))
    raise ValueError(f"a message needs a role (system, user or assistant) and text content, found {turn!r:.80}")


def _text(part: Any) -> Any:
    """A part of a message's content, such as `{"type": "text", "text": ...}`. An image has no text."""
    return part.get("text") if isinstance(part, Mapping) else part


def as_dicts(messages: Messages) -> list[dict[str, str]]:
    return [message._asdict() for message in messages]


def is_one_turn(messages: Messages) -> bool:
    return [message.role for message in messages] == ["user"]


def has_system(messages: Messages) -> bool:
    return len(messages) > 1 and messages[0].role == "system"


def fold_system(messages: Messages) -> Messages:
    """For a model that takes no system message, that opens the first turn."""
    system, first, *rest = messages
    return (Message(first.role, f"{system.content}\n\n{first.content}"), *rest)


def transcript(messages: Messages) -> str:
    if is_one_turn(messages):
        return messages[0].content
    return "\n\n".join(f"{role.capitalize()}: {content}" for role, content in messages)


def answer_of(text: str, *, thinking: bool = False) -> str:
    """What follows a reply's thinking. `thinking` says that the prompt has already opened it."""
    if thinking or text.lstrip().startswith(THINK_OPEN):
        text = text.partition(THINK_CLOSE)[2]
    return text.strip()
