"""Prompts: their ids, their repeats, and the split into training and held-out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

import pandas as pd

from rlaif_core import schemas
from rlaif_core.digests import digest
from rlaif_core.errors import InputError
from rlaif_core.messages import SIDES, Message, Messages, as_dicts, as_messages
from rlaif_core.reading.pair_shapes import no_prompt, pair_in
from rlaif_core.reading.rows import Row, require_column
from rlaif_core.reading.shapes import prompt_columns, prompts_in
from rlaif_core.reading.sources import read_source
from rlaif_core.settings import PromptSettings

ID_LENGTH = 16


@dataclass(frozen=True)
class Prompt:
    messages: Messages
    reference: str = ""
    source: str = ""


def prompt_id(messages: Messages) -> str:
    return digest([(role, " ".join(content.casefold().split())) for role, content in messages])[:ID_LENGTH]


def question_id(messages: Messages) -> str:
    """The id without system messages: what must not be both trained on and held out."""
    return prompt_id(tuple(message for message in messages if message.role != "system"))


def with_system(messages: Messages, system: str | None) -> Messages:
    """A prompt's own system message wins over the experiment's."""
    return (Message("system", system), *messages) if system and messages[0].role != "system" else messages


def read_prompts(source: Path, settings: PromptSettings) -> list[Prompt]:
    """From a file, a folder or a data set. A folder leaves out the held-out file that lies in it."""
    apart = settings.heldout if isinstance(settings.heldout, Path) else None
    files = read_source(
        source,
        lambda rows: prompts_of(rows, settings),
        lambda prompt: prompt.messages,
        column=settings.column,
        apart=apart,
    )
    return [prompt for prompts in files.values() for prompt in prompts]


def prompts_of(rows: list[Row], settings: PromptSettings) -> list[Prompt]:
    columns = prompt_columns(rows, settings.column)
    if not columns and not set(SIDES) <= rows[0].fields.keys():
        raise no_prompt(rows)
    if settings.reference:
        require_column(rows, settings.reference, "Correct prompts.reference.")
    prompts = []
    for row in rows:
        with row.blamed():
            conversations = prompts_in(row, columns) if columns else [pair_in(row, ())[0]]
        for turns in conversations:
            # A conversation's closing answer is what the policy is to write.
            asked = tuple(dropwhile(lambda turn: turn.role != "user", reversed(turns)))[::-1]
            prompts.append(Prompt(asked, row.text(settings.reference), row.source))
    return prompts


def split_prompts(
    prompts: Sequence[Prompt],
    settings: PromptSettings,
    *,
    heldout: Sequence[Prompt] = (),
    labelled: Iterable[Messages] = (),
    max_heldout: int | None = None,
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The prompts table, and how many rows were dropped for each reason."""
    share = 0 if isinstance(settings.heldout, Path) else settings.heldout
    reserved = {question_id(messages) for messages in (*(prompt.messages for prompt in heldout), *labelled)}
    room = {"train": settings.limit, "heldout": max_heldout}
    rows, seen = [], set()
    kept: Counter[str] = Counter()
    dropped: Counter[str] = Counter()
    for number, prompt in enumerate([*heldout, *prompts]):
        identity, question = prompt_id(prompt.messages), question_id(prompt.messages)
        split = "heldout" if number < len(heldout) or int(question, 16) < share * 16**ID_LENGTH else "train"
        if not prompt.messages or not prompt.messages[-1].content.strip():
            dropped["empty"] += 1
        elif split == "train" and question in reserved:
            dropped["reserved for evaluation"] += 1
        elif identity in seen:
            dropped["repeated"] += 1
        elif kept[split] == room[split]:
            dropped["over the limit"] += 1
        else:
            kept[split] += 1
            rows.append(
                {
                    "prompt_id": identity,
                    "split": split,
                    "messages": as_dicts(with_system(prompt.messages, settings.system)),
                    "reference": prompt.reference,
                    "source": prompt.source,
                }
            )
        seen.add(identity)
    if not kept["train"]:
        raise InputError(
            f"{settings.path} leaves no prompt to train on ({kept['heldout']} held out, dropped: {dict(dropped)}). "
            "Add prompts or lower prompts.heldout."
        )
    return schemas.table(schemas.PROMPTS, sorted(rows, key=lambda row: row["split"] != "train")), dict(dropped)


def messages_by_id(prompts: pd.DataFrame) -> dict[str, Messages]:
    return dict(zip(prompts["prompt_id"], map(as_messages, prompts["messages"]), strict=True))
