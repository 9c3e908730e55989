"""Chat messages, the one form that a prompt takes inside the library."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"


class Message(NamedTuple):
    role: str
    content: str


Messages = tuple[Message, ...]


def as_messages(value: object, role: str = "user") -> Messages:
    """Read a string as one turn of `role`, or a list of `{role, content}` as it stands."""
    if isinstance(value, str):
        return (Message(role, value),)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return tuple(_message(turn) for turn in value)
    raise ValueError(f"expected text or a list of messages, found {value!r:.80}")


def _message(turn: object) -> Message:
    match turn:
        case {"role": str(role), "content": str(content)} if role.lower() in ("system", "user", "assistant"):
            return Message(role.lower(), content)
    raise ValueError(f"a message needs a role (system, user or assistant) and text content, found {turn!r:.80}")


def as_dicts(messages: Messages) -> list[dict[str, str]]:
    return [message._asdict() for message in messages]


def is_one_turn(messages: Messages) -> bool:
    return [message.role for message in messages] == ["user"]


def transcript(messages: Messages) -> str:
    if is_one_turn(messages):
        return messages[0].content
    return "\n\n".join(f"{role.capitalize()}: {content}" for role, content in messages)


def answer_of(text: str, *, thinking: bool = False) -> str:
    """What follows a reply's thinking. `thinking` says that the prompt has already opened it."""
    if thinking or text.lstrip().startswith(THINK_OPEN):
        text = text.partition(THINK_CLOSE)[2]
    return text.strip()
