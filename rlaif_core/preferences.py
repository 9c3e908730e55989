"""Preference pairs with their text, as the trainer takes them, and their export."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlaif_core import schemas
from rlaif_core.digests import digest
from rlaif_core.messages import SIDES, as_dicts, as_messages, is_one_turn
from rlaif_core.prompts import messages_by_id
from rlaif_core.protocols import Reply
from rlaif_core.resolution import emitted

_TEXT = ["prompt", *SIDES]
_SEAL = "rlaif_rows"


def build_preferences(prompts: pd.DataFrame, candidates: pd.DataFrame, pairs: pd.DataFrame, split: str) -> pd.DataFrame:
    kept = emitted(schemas.in_split(pairs, split)).reset_index(drop=True)
    messages = {identity: as_dicts(turns) for identity, turns in messages_by_id(prompts).items()}
    columns = {"prompt": kept["prompt_id"].map(messages.get), "disagreement": kept["outcome"] == "disagreement"}
    for side in SIDES:
        replies = kept.merge(
            candidates, "left", left_on=["prompt_id", f"{side}_index"], right_on=["prompt_id", "index"]
        )
        columns |= {side: replies["text"], f"{side}_finished": replies["finish_reason"] == "stop"}
    return schemas.PREFERENCES.validate(kept.assign(**columns)[list(schemas.PREFERENCES.columns)])


def replies_of(row: Mapping[str, Any]) -> list[Reply]:
    """A row's chosen and rejected reply."""
    prompt = as_messages(row["prompt"])
    return [Reply(prompt, row[side], row[f"{side}_finished"]) for side in SIDES]


def weight_figures(preferences: pd.DataFrame) -> dict[str, float]:
    """Adam makes weights relative, so what counts is the disagreements' share of all weight."""
    weight = preferences["weight"]
    disagreeing = weight[preferences["disagreement"]].sum()
    return {
        "down_weighted": int((weight < 1).sum()),
        "disagreement_weight_share": float(disagreeing / weight.sum()) if disagreeing else 0.0,
    }


def export_paths(jsonl: Path) -> dict[str, Path]:
    return {"jsonl": jsonl, "chat_jsonl": jsonl.with_suffix(".chat.jsonl"), "parquet": jsonl.with_suffix(".parquet")}


def as_exported(preferences: pd.DataFrame) -> pd.DataFrame:
    """Text as strings or, if any prompt has several messages, as messages throughout."""
    if all(is_one_turn(as_messages(prompt)) for prompt in preferences["prompt"]):
        return preferences.assign(prompt=[prompt[0]["content"] for prompt in preferences["prompt"]])
    return preferences.assign(**{key: [_turns(value, key) for value in preferences[key]] for key in _TEXT})


def export_preferences(preferences: pd.DataFrame, jsonl: Path) -> None:
    """Write the three files of `export_paths`, with the same rows."""
    paths, plain = export_paths(jsonl), as_exported(preferences)
    plain.attrs = {_SEAL: _seal(schemas.records(plain))}
    plain.to_parquet(paths["parquet"], index=False)
    with paths["jsonl"].open("w", encoding="utf-8") as file, paths["chat_jsonl"].open("w", encoding="utf-8") as chat:
        for row in schemas.records(plain[_TEXT]):
            file.write(_line(row))
            chat.write(_line({key: _turns(value, key) for key, value in row.items()}))


def _line(row: Mapping[str, Any]) -> str:
    """Readable in any script, and one line also for readers that split at Unicode's other line ends."""
    return re.sub("[\x85\u2028\u2029]", lambda end: f"\\u{ord(end[0]):04x}", json.dumps(row, ensure_ascii=False)) + "\n"


def _turns(value: object, column: str) -> list[dict[str, str]]:
    return as_dicts(as_messages(value, "user" if column == "prompt" else "assistant"))


def read_export(parquet: Path) -> pd.DataFrame:
    """The table that was exported. It is our own, so no limit applies and no shape is looked for."""
    rows = pq.ParquetFile(parquet).read(list(schemas.PREFERENCES.columns)).to_pylist()
    for row in rows:
        row |= {side: _turns(row[side], side)[-1]["content"] for side in SIDES}
        row["prompt"] = _turns(row["prompt"], "prompt")
    return schemas.table(schemas.PREFERENCES, rows)


def is_export(path: Path) -> bool:
    try:
        metadata = pq.read_metadata(path)
    except (OSError, pa.ArrowException):
        return False
    return bool(metadata.num_rows) and set(metadata.schema.to_arrow_schema().names) >= set(schemas.PREFERENCES.columns)


def is_as_written(parquet: Path) -> bool:
    """Whether an export's Parquet file still holds the rows and columns that it was written with."""
    table = pq.read_table(parquet)
    return bool(table.slice(0, 0).to_pandas().attrs.get(_SEAL) == _seal(table.to_pylist()))


def _seal(rows: Iterable[Mapping[str, Any]]) -> str:
    return digest([digest(row) for row in rows])
