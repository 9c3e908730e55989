"""Trace a pair back to its verdicts, candidates and source row, and on to the checkpoints trained on it."""

from contextlib import suppress
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa

from rlaif_assets.run import Run
from rlaif_assets.stages.pipeline import evaluations
from rlaif_assets.store.results import Result
from rlaif_core.digests import digest
from rlaif_core.errors import InputError, RlaifError

MIN_PREFIX = 6


def explain(run: Run, pair_id: str) -> dict[str, Any]:
    """`pair_id` may be shortened. The experiment's current pairs are searched first, then all in the store."""
    if len(pair_id) < MIN_PREFIX:
        raise InputError(f"Give at least {MIN_PREFIX} characters of the pair's id.")
    current = []
    with suppress(RlaifError):  # the settings may have moved on since the pair was made
        for last in evaluations(run.settings.rounds):
            current.append(run.store.result(run.address(last.pairs)))
    for result in filter(None, chain(current, run.store.results("resolved_pairs"))):
        pairs = result.table()
        match _rows(pairs[pairs["pair_id"].str.startswith(pair_id.lower())]):
            case [pair]:
                return _trace(run, result, pair) | {"current": result in current}
            case [_, *_]:
                raise InputError(f"Several pairs' ids start with {pair_id}. Give more of it.")
    raise InputError(
        f"No pair in the store {run.store.root} has the id {pair_id}. The ids are in the export's Parquet file."
    )


def _trace(run: Run, resolved: Result, pair: dict[str, Any]) -> dict[str, Any]:
    inputs = {}
    for address in resolved.manifest.inputs.values():
        name = address.partition("/")[0]
        if not (found := run.store.result(address)):
            raise RlaifError(f"The {name} behind this pair are no longer in the store. Run the experiment again.")
        inputs[name] = found

    def rows(table: pd.DataFrame, key: str) -> list[dict[str, Any]]:
        return _rows(table[table[key] == pair[key]])

    verdicts = rows(inputs["raw_verdicts"].table(), "pair_id")
    shown = {verdict["index_a"] for verdict in verdicts}
    candidates = [row for row in rows(inputs["candidates"].table(), "prompt_id") if row["index"] in shown]
    index_of = {digest(row["text"]): row["index"] for row in candidates}
    return {
        "pair": pair,
        "prompt": rows(inputs["prompts"].table(), "prompt_id")[0],
        "candidates": candidates,
        "verdicts": verdicts,
        "policy": inputs["candidates"].manifest.provenance,
        "judge": inputs["raw_verdicts"].manifest.provenance,
        "checkpoints": [
            {
                "path": str(checkpoint.folder),
                "chosen_index": index_of.get(row["chosen_hash"]),
                "weight": row["weight"],
                "settings": checkpoint.manifest.provenance["settings"],
            }
            for checkpoint in run.store.results("dpo_checkpoint")
            for row in rows(checkpoint.table("trained_pairs"), "pair_id")
        ],
    }


def _rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Through Arrow, which gives lists for arrays and None for missing values."""
    return list(pa.Table.from_pandas(frame, preserve_index=False).to_pylist())
