"""The tables that pass between the stages."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema

PROVENANCE = "rlaif_judge"
_SLICE = 20_000  # rows

_PROMPT_ID = Column(str, description="Hash of the messages, with case and spacing normalised")
_PAIR_ID = Column(str, description="Hash of the prompt and the two candidates")
_SPLIT = Column(str, Check.isin(["train", "heldout"]), description="train or heldout")


def _schema(columns: dict[str, Column], unique: list[str] | None = None) -> DataFrameSchema:
    return DataFrameSchema(columns, unique=unique, strict=True, coerce=True)


def _share(description: str) -> Column:
    return Column(float, Check.in_range(0, 1), description=description)


def _count(description: str) -> Column:
    return Column(int, Check.ge(0), description=description)


PROMPTS = _schema(
    {
        "prompt_id": _PROMPT_ID,
        "split": _SPLIT,
        "messages": Column(object, description="The chat messages, with the system message"),
        "reference": Column(str, description="A reference answer for the judge, or empty"),
        "source": Column(str, description="The file and row that the prompt came from"),
    },
    unique=["prompt_id"],
)

CANDIDATES = _schema(
    {
        "prompt_id": _PROMPT_ID,
        "split": _SPLIT,
        "index": _count("The candidate's number within its prompt"),
        "seed": _count("The seed of its random stream"),
        "text": Column(str, description="The reply as sampled and trained on"),
        "answer": Column(str, description="The reply without its thinking, as judges see it"),
        "finish_reason": Column(
            str, Check.isin(["stop", "length", "prompt_too_long", "refused"]), description="Why it ended"
        ),
        "tokens": _count("Tokens generated"),
    },
    unique=["prompt_id", "index"],
)

VERDICTS = _schema(
    {
        "pair_id": _PAIR_ID,
        "prompt_id": _PROMPT_ID,
        "split": _SPLIT,
        "index_a": _count("The candidate shown as A"),
        "index_b": _count("The candidate shown as B"),
        "preferred": Column(str, Check.isin(["A", "B", "tie"]), description="A, B or tie"),
        "margin": _share("How strongly"),
        "reason": Column(str, description="The judge's reason, or why its output is unreadable"),
        "raw": Column(str, description="The judge's output"),
        "unreadable": Column(bool, description="The output held no verdict"),
        "truncated": Column(bool, description="The text was shortened to fit the judge's context"),
        "identical": Column(bool, description="The two candidates are equal, so no judge was asked"),
    },
    unique=["pair_id", "index_a"],
)

RESOLVED_PAIRS = _schema(
    {
        "pair_id": _PAIR_ID,
        "prompt_id": _PROMPT_ID,
        "split": _SPLIT,
        "outcome": Column(
            str,
            Check.isin(["agreement", "disagreement", "tie", "unreadable", "identical"]),
            description="How the two orders relate",
        ),
        "chosen_index": Column("Int64", nullable=True, description="The winner, if there is one"),
        "rejected_index": Column("Int64", nullable=True, description="The loser, if there is one"),
        "margin": _share("The smaller margin of an agreement, or the larger of a disagreement"),
        "weight": _share("Multiplies the pair's loss; 0 if discarded"),
        "discard_reason": Column(str, nullable=True, description="Why the pair is not emitted"),
        "provenance": Column(str, Check.eq(PROVENANCE), nullable=True, description="Set on emitted pairs"),
    },
    unique=["pair_id"],
)

PREFERENCES = _schema(
    {
        "prompt": Column(object, description="Chat messages"),
        "chosen": Column(str, description="The better reply"),
        "rejected": Column(str, description="The worse reply"),
        "pair_id": Column(str, nullable=True, description="The resolved pair, if it came from one"),
        "weight": Column(float, Check.ge(0), description="Multiplies the pair's loss"),
        "provenance": Column(str, nullable=True, description="Who made the preference"),
        "disagreement": Column(bool, description="The judge's two orders disagreed"),
        "chosen_finished": Column(bool, description="The chosen reply ended by itself, so its end token is trained"),
        "rejected_finished": Column(bool, description="The same for the rejected reply"),
    }
)

HISTORY = _schema(
    {
        "step": _count("The optimiser step, from 1"),
        "loss": Column(float, description="Unweighted mean loss of the step's pairs, before its update"),
        "reward_margin": Column(float, description="Mean of beta * (chosen log-ratio - rejected log-ratio)"),
        "learning_rate": Column(float, description="The step's learning rate"),
    }
)

REPLIES = _schema(
    {
        "prompt_id": _PROMPT_ID,
        "prompt": Column(str, description="The held-out prompt; several turns as a transcript"),
        "base": Column(str, description="The starting model's reply"),
        "tuned": Column(str, description="The checkpoint's reply"),
        "result": Column(str, Check.isin(["win", "tie", "loss"]), description="For the checkpoint"),
        "outcome": RESOLVED_PAIRS.columns["outcome"],
    },
    unique=["prompt_id"],
)


def table(schema: DataFrameSchema, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Rows are taken a slice at a time, as Python objects need several times a table's memory."""
    waiting, columns = iter(rows), list(schema.columns)
    slices = iter(lambda: list(islice(waiting, _SLICE)), [])
    parts = [pd.DataFrame(part, columns=columns) for part in slices] or [pd.DataFrame(columns=columns)]
    return schema.validate(pd.concat(parts, ignore_index=True))


def records(frame: pd.DataFrame) -> Iterator[dict[Any, Any]]:
    """A table's rows as dictionaries of Python values."""
    columns = list(frame.columns)
    for start in range(0, len(frame), _SLICE):
        for row in zip(*(frame[column].iloc[start : start + _SLICE].tolist() for column in columns), strict=True):
            yield dict(zip(columns, row, strict=True))


def in_split(frame: pd.DataFrame, split: str) -> pd.DataFrame:
    return frame[frame["split"] == split]
