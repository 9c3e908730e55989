"""Preference pairs with their text, as the trainer takes them, and the files that carry them."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlaif_core import schemas
from rlaif_core.errors import InputError
from rlaif_core.messages import Messages, as_dicts, as_messages, is_one_turn
from rlaif_core.prompts import messages_by_id
from rlaif_core.protocols import Reply
from rlaif_core.reading import Row, find_column, read_rows
from rlaif_core.resolution import emitted

SIDES = ("chosen", "rejected")
_TEXT = ["prompt", *SIDES]
_Text = tuple[Messages, str, str]
_DEFAULTS = {
    "pair_id": None,
    "weight": 1.0,
    "provenance": None,
    "disagreement": False,
    "chosen_finished": True,
    "rejected_finished": True,
}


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


def export_preferences(preferences: pd.DataFrame, jsonl: Path) -> None:
    """Write the three files of `export_paths`, with the same rows."""
    paths = export_paths(jsonl)
    if all(is_one_turn(as_messages(prompt)) for prompt in preferences["prompt"]):
        plain = preferences.assign(prompt=[prompt[0]["content"] for prompt in preferences["prompt"]])
    else:
        plain = preferences.assign(**{key: [_turns(value, key) for value in preferences[key]] for key in _TEXT})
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


@dataclass(frozen=True)
class PairFile:
    preferences: pd.DataFrame
    exports: list[Path]  # the Parquet files that gave rows their weights
    unmatched: int  # rows found in none of them


def read_preferences(path: Path) -> PairFile:
    """Read any `{prompt, chosen, rejected}` file. A row of an export gets back what only its Parquet holds."""
    rows = _read_pairs(path)
    used, unmatched = set(), 0
    # Equal candidates give pairs of equal text, which take their Parquet rows in turn.
    known = {text: cycle(found) for text, found in _stored_rows(path, set(map(_text, rows))).items()}
    for number, row in enumerate(rows):
        export, stored = next(known[_text(row)]) if _text(row) in known else (None, {})
        if export:
            used.add(export)
        elif "pair_id" not in row:
            unmatched += 1
        rows[number] = _DEFAULTS | stored | row
    return PairFile(schemas.table(schemas.PREFERENCES, rows), sorted(used), unmatched)


def _stored_rows(path: Path, texts: set[_Text]) -> dict[_Text, list[tuple[Path, dict[str, Any]]]]:
    """The exported rows with each text. An export that holds every text is taken to be the file's source."""
    exports = {export: _read_pairs(export) for export in _exports_beside(path)}
    complete = {export: rows for export, rows in exports.items() if texts <= set(map(_text, rows))}
    stored = defaultdict(list)
    for export, rows in (complete or exports).items():
        for row in rows:
            if (text := _text(row)) in texts:
                stored[text].append((export, row))
                first, earlier = stored[text][0]
                if first != export and earlier.get("weight") != row.get("weight"):
                    raise InputError(
                        f"{first.name} and {export.name} give a pair of {path.name} different weights. "
                        f"Put {path.name} in a folder with only the Parquet file that it came from."
                    )
    return stored


def _exports_beside(path: Path) -> list[Path]:
    """The export that `path` belongs to or, as a filtered copy may have any name, each one in its folder."""
    if path.suffix.lower() == ".parquet":
        return []
    exports = [file for file in sorted(path.parent.glob("*.parquet")) if is_export(file)]
    own = path.with_name(f"{path.stem.removesuffix('.chat')}.parquet")
    return [own] if own in exports else exports


def is_unedited(file: Path, parquet: Path) -> bool:
    """Whether a file holds just what was exported with this Parquet file."""
    if file == parquet or not is_export(parquet):
        return is_export(parquet)
    exported = [{key: row[key] for key in _TEXT} for row in _read_pairs(parquet)]
    try:
        return _read_pairs(file) == exported
    except InputError:
        return False


def is_export(path: Path) -> bool:
    try:
        metadata = pq.read_metadata(path)
    except (OSError, pa.ArrowException):
        return False
    return bool(metadata.num_rows) and set(metadata.schema.to_arrow_schema().names) >= set(schemas.PREFERENCES.columns)


def _text(row: Mapping[str, Any]) -> _Text:
    return as_messages(row["prompt"]), row["chosen"], row["rejected"]


def _read_pairs(path: Path) -> list[dict[str, Any]]:
    rows = read_rows(path)
    for column in _TEXT:
        find_column(rows, [column], "A pair file needs prompt, chosen and rejected.")
    return [_pair(row) for row in rows]


def _pair(row: Row) -> dict[str, Any]:
    with row.blamed():
        if missing := [column for column in _TEXT if row.get(column) is None]:
            raise ValueError(f"{missing[0]} is missing")
        chosen, rejected = (as_messages(row.get(side), "assistant") for side in SIDES)
        if not all(turns and turns[-1].role == "assistant" for turns in (chosen, rejected)):
            raise ValueError("chosen and rejected must each end with the assistant's reply")
        if chosen[:-1] != rejected[:-1]:
            raise ValueError("chosen and rejected differ before their last message")
        prompt = _whole_prompt(as_messages(row.get("prompt")), chosen[:-1])
        if not any(turn.content.strip() for turn in prompt):
            raise ValueError("the prompt is empty")

        pair = {column: row.get(column) for column in _DEFAULTS if row.get(column) is not None}
        if "weight" in pair:
            pair["weight"] = _weight(pair["weight"])
        for column, value in pair.items():
            if isinstance(_DEFAULTS[column], bool) and not isinstance(value, bool):
                raise ValueError(f"{column} must be true or false, not {value!r}")
    return pair | {"prompt": as_dicts(prompt), "chosen": chosen[-1].content, "rejected": rejected[-1].content}


def _whole_prompt(prompt: Messages, lead: Messages) -> Messages:
    """`lead`, the turns that open both replies, may repeat the prompt's end, hold all of it, or go on from it."""
    if not lead or prompt[-len(lead) :] == lead:
        return prompt
    if set(prompt) <= set(lead):
        return lead
    if lead[0].role in ("system", prompt[-1].role):
        raise ValueError("chosen and rejected open with another prompt than the row's own")
    return prompt + lead


def _weight(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= sys.float_info.max:
        raise ValueError(f"weight must be a number of at least 0, not {value!r}")
    return float(value)
