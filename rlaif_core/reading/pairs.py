"""Any file of pairs, as the table that the trainer takes."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, cycle
from pathlib import Path
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.errors import InputError
from rlaif_core.messages import SIDES, as_dicts, as_messages
from rlaif_core.preferences import is_as_written, is_export, read_export
from rlaif_core.reading.formats import format_of, read_rows, stem_of
from rlaif_core.reading.pair_shapes import PairText, pair_in
from rlaif_core.reading.rows import Row, column_name, columns_of, is_blank, require_column
from rlaif_core.reading.shapes import prompt_columns
from rlaif_core.reading.sources import read_source

_DEFAULTS = {
    "pair_id": None,
    "weight": 1.0,
    "provenance": None,
    "disagreement": False,
    "chosen_finished": True,
    "rejected_finished": True,
}
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class PairFile:
    preferences: pd.DataFrame
    exports: list[Path]  # the Parquet files that gave rows their weights
    unmatched: int  # rows found in none of them
    references: list[str]  # one for each row


@dataclass(frozen=True)
class _Pair:
    text: PairText
    given: Mapping[str, Any]  # those of `_DEFAULTS` that its row has
    reference: str = ""


def read_preferences(source: Path, column: str | None = None, reference: str | None = None) -> PairFile:
    """A row of an export gets back what only its Parquet holds.

    `column` and `reference` may be meant for another file, so the pairs need not have them.
    """
    files = read_source(source, lambda rows: _pairs(rows, column, reference), lambda pair: pair.text, column=column)
    _refuse_copies(source, files)
    rows, used, unmatched = [], set(), 0
    for file, pairs in files.items():
        # Equal candidates give pairs of equal text, which take their Parquet rows in turn.
        known = {text: cycle(found) for text, found in _stored_pairs(file, {pair.text for pair in pairs}).items()}
        for pair in pairs:
            export, stored = next(known[pair.text]) if pair.text in known else (None, {})
            if export:
                used.add(export)
            elif "pair_id" not in pair.given:
                unmatched += 1
            prompt, chosen, rejected = pair.text
            text = {"prompt": as_dicts(prompt), "chosen": chosen, "rejected": rejected}
            rows.append({**_DEFAULTS, **stored, **pair.given, **text})
    references = [pair.reference for pair in chain(*files.values())]
    return PairFile(schemas.table(schemas.PREFERENCES, rows), sorted(used), unmatched, references)


def is_unedited(file: Path, parquet: Path) -> bool:
    """Whether a file holds just what was exported with this Parquet file."""
    if file == parquet or not is_export(parquet):
        return is_export(parquet) and is_as_written(parquet)
    try:
        rows = read_rows(file)
        pairs = _pairs(rows)
    except InputError:
        return False
    same = [pair.text for pair in pairs] == [pair.text for pair in _exported(parquet)]
    return same and set(columns_of(rows)) == {"prompt", *SIDES}


def _pairs(rows: list[Row], column: str | None = None, reference: str | None = None) -> list[_Pair]:
    for side in SIDES:
        require_column(rows, side, "A pair file needs the columns chosen and rejected.")
    present = columns_of(rows)
    columns = prompt_columns(
        rows, next((name for name in ("prompt", column) if column_name(name or "") in present), None)
    )
    pairs = []
    for row in rows:
        with row.blamed():
            given = {name: _typed(name, value) for name in _DEFAULTS if _is_given(value := row.get(name))}
            pairs.append(_Pair(pair_in(row, columns), given, row.text(reference)))
    return pairs


def _is_given(value: object) -> bool:
    return isinstance(value, float) or not is_blank(value)


def _typed(column: str, value: Any) -> Any:
    """A table's cells come as text."""
    if column == "weight":
        return _weight(value)
    if not isinstance(_DEFAULTS[column], bool):
        return str(value)
    if (switch := _SWITCHES.get(str(value).strip().lower())) is None:
        raise ValueError(f"{column} must be true or false, not {value!r:.80}")
    return switch


def _weight(value: object) -> float:
    number = value
    if isinstance(value, str):
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", value.strip()):
            raise ValueError(f"the comma in the weight {value} could mark decimals or thousands. Use a point, or none")
        if re.fullmatch(r"\+?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", value.strip()):
            number = float(value.replace(",", "."))
    if not isinstance(number, int | float) or not 0 <= number <= sys.float_info.max:
        raise ValueError(f"weight must be a number of at least 0, not {value!r:.80}")
    return float(number)


def _refuse_copies(source: Path, files: Mapping[Path, list[_Pair]]) -> None:
    """A filtered copy beside its original would count its pairs twice. Parts of one set share few."""
    texts = {file: {pair.text for pair in pairs} for file, pairs in files.items()}
    firsts: dict[PairText, Path] = {}
    for file, own in texts.items():
        for other, shared in Counter(firsts.setdefault(text, file) for text in own).items():
            if other != file and 2 * shared > min(len(own), len(texts[other])):
                raise InputError(f"{source} holds the same pairs in {other.name} and {file.name}. Name the right one.")


def _stored_pairs(path: Path, texts: set[PairText]) -> dict[PairText, list[tuple[Path, Mapping[str, Any]]]]:
    """The exported rows with each text. An export that holds every text is taken to be the file's source."""
    exports = {export: _exported(export) for export in _exports_beside(path)}
    complete = {export: pairs for export, pairs in exports.items() if texts <= {pair.text for pair in pairs}}
    stored = defaultdict(list)
    for export, pairs in (complete or exports).items():
        for pair in (pair for pair in pairs if pair.text in texts):
            stored[pair.text].append((export, pair.given))
            first, earlier = stored[pair.text][0]
            if first != export and earlier["weight"] != pair.given["weight"]:
                raise InputError(
                    f"{first.name} and {export.name} give a pair of {path.name} different weights. "
                    f"Put {path.name} in a folder with only the Parquet file that it came from."
                )
    return stored


def _exports_beside(path: Path) -> list[Path]:
    """The export that `path` belongs to or, as a filtered copy may have any name, each one in its folder."""
    if format_of(path) == ".parquet":
        return []
    exports = [file for file in sorted(path.parent.glob("*.parquet")) if is_export(file)]
    own = path.with_name(f"{stem_of(path.name)}.parquet")
    return [own] if own in exports else exports


def _exported(parquet: Path) -> list[_Pair]:
    return [
        _Pair((as_messages(row["prompt"]), row["chosen"], row["rejected"]), {name: row[name] for name in _DEFAULTS})
        for row in schemas.records(read_export(parquet))
    ]
