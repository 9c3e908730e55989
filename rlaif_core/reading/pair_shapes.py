"""A pair's prompt and replies, whether the prompt stands apart or opens both sides."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from rlaif_core.errors import InputError
from rlaif_core.messages import SIDES, Message, Messages, as_messages, is_one_turn
from rlaif_core.reading.rows import Row, columns_of, is_blank
from rlaif_core.reading.shapes import ASK_FOR_COLUMN, prompts_in, turns_in

PairText = tuple[Messages, str, str]  # the prompt, the chosen reply and the rejected one

_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(System|Human|User|Assistant):")
_REPLY = "\n\nAssistant:"


def pair_in(row: Row, columns: Sequence[str]) -> PairText:
    """`columns` are those that may hold its prompt."""
    if missing := [side for side in SIDES if row.get(side) is None]:
        raise ValueError(f"{missing[0]} is missing")
    chosen, rejected = (turns_in(row, side, "assistant") for side in SIDES)
    if not all(turns and turns[-1].role == "assistant" for turns in (chosen, rejected)):
        raise ValueError("chosen and rejected must each end with the assistant's reply")
    if chosen[:-1] != rejected[:-1]:
        raise ValueError("chosen and rejected differ before their last message")
    lead, replies = chosen[:-1], (chosen[-1].content, rejected[-1].content)
    prompt = () if all(is_blank(row.get(column)) for column in columns) else prompts_in(row, columns)[0]
    if not lead:
        spoken = _from_transcripts(*replies)
        if spoken and (not prompt or (is_one_turn(prompt) and prompt[0] in spoken[0])):
            return spoken
        if not columns:
            return _from_shared_opening(row, *replies)
    if prompt and prompt[-1].role == "assistant" and (prompt[:-1] == lead or prompt[-1].content in replies):
        prompt = prompt[:-1]
    prompt = _whole_prompt(prompt, lead)
    if not any(turn.content.strip() for turn in prompt):
        raise ValueError("the prompt is empty")
    return prompt, *replies


def no_prompt(rows: Sequence[Row]) -> InputError:
    return InputError(f"{rows[0].source}: no prompt column among {', '.join(columns_of(rows)):.300}. {ASK_FOR_COLUMN}")


def _whole_prompt(prompt: Messages, lead: Messages) -> Messages:
    """`lead`, the turns that open both replies, may repeat the prompt's end, hold all of it, or go on from it."""
    if not lead or prompt[-len(lead) :] == lead:
        return prompt
    if set(prompt) <= set(lead):
        return lead
    if lead[0].role in ("system", prompt[-1].role):
        raise ValueError("chosen and rejected open with another prompt than the row's own")
    return prompt + lead


def _opening(*texts: str) -> str:
    return commonprefix(texts)  # noqa: RUF071 (these are texts, and not paths)


def _from_transcripts(chosen: str, rejected: str) -> PairText | None:
    """Of two texts in the form "Human: ... Assistant: ...", the replies follow the last such mark that they share."""
    if not _SPEAKER.match(chosen):
        return None
    asked, mark, _ = _opening(chosen, rejected).rpartition(_REPLY)
    if not mark:
        return None
    parts, start = _SPEAKER.split(asked)[1:], len(asked + mark)
    turns = [{"role": role, "content": text.strip()} for role, text in zip(parts[::2], parts[1::2], strict=True)]
    return (as_messages(turns), chosen[start:].strip(), rejected[start:].strip()) if turns else None


def _from_shared_opening(row: Row, chosen: str, rejected: str) -> PairText:
    """The prompt is the whole words that open both texts, unless another column looks like one."""
    shared = _opening(chosen, rejected)
    asked = shared[: len(shared) - len(re.split(r"\s", shared[::-1], maxsplit=1)[0])]
    others = (value for column, value in row.fields.items() if column not in SIDES)
    if not asked.strip() or _SPEAKER.match(chosen) or any(isinstance(text, str) and " " in text for text in others):
        raise no_prompt([row])
    return (Message("user", asked.strip()),), chosen[len(asked) :], rejected[len(asked) :]
