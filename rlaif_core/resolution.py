"""Two verdicts on a pair, one from each order, become a winner and a weight.

the two orders                        winner                     weight
agree, smaller margin >= threshold    the agreed one             1
agree, smaller margin below it        the agreed one             that margin (0 is discarded)
either is a tie                                                  discarded
disagree                              that of the larger margin  0.25
disagree with equal margins                                      discarded
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.settings import PairSettings

DISAGREEMENT_WEIGHT = 0.25


@dataclass(frozen=True)
class Resolution:
    outcome: str
    chosen_index: int | None = None
    rejected_index: int | None = None
    margin: float = 0.0
    weight: float = 0.0
    discard_reason: str | None = None


def resolve(one: Mapping[str, Any], other: Mapping[str, Any], settings: PairSettings) -> Resolution:
    """Resolve a pair's two rows of the verdicts table."""
    if one["identical"]:
        return Resolution("identical", discard_reason="identical")
    if one["unreadable"] or other["unreadable"]:
        return Resolution("unreadable", discard_reason="unreadable")
    if "tie" in (one["preferred"], other["preferred"]):
        return Resolution("tie", discard_reason="tie")

    weaker, stronger = sorted((one, other), key=lambda verdict: verdict["margin"])
    ranking = _ranking(stronger)
    if _ranking(weaker) == ranking:
        margin = weaker["margin"]
        weight = 1.0 if margin >= settings.agreement_margin else margin
        return Resolution("agreement", *ranking, margin, weight, None if weight else "zero margin")

    margin = stronger["margin"]
    if math.isclose(margin, weaker["margin"], abs_tol=1e-9):
        return Resolution("disagreement", margin=margin, discard_reason="disagreement with equal margins")
    if settings.discard_disagreements:
        return Resolution("disagreement", margin=margin, discard_reason="disagreement")
    return Resolution("disagreement", *ranking, margin, DISAGREEMENT_WEIGHT)


def _ranking(verdict: Mapping[str, Any]) -> tuple[int, int]:
    a, b = verdict["index_a"], verdict["index_b"]
    return (a, b) if verdict["preferred"] == "A" else (b, a)


def resolve_pairs(verdicts: pd.DataFrame, settings: PairSettings) -> pd.DataFrame:
    """One row for each pair, discarded pairs included."""
    rows = (one | vars(resolve(one, other, settings)) for one, other in _both_orders(verdicts))
    pairs = schemas.table(schemas.RESOLVED_PAIRS, rows)

    if settings.max_per_prompt:
        place = _best_first(pairs).groupby("prompt_id").cumcount()
        _discard(pairs, place.index[place >= settings.max_per_prompt], "max_per_prompt")
    if settings.max_pairs:
        _discard(pairs, _best_first(schemas.in_split(pairs, "train")).index[settings.max_pairs :], "max_pairs")
    pairs.loc[pairs["weight"] > 0, "provenance"] = schemas.PROVENANCE
    return pairs


def _both_orders(verdicts: pd.DataFrame) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    verdicts, second = verdicts.drop(columns=["reason", "raw"]), verdicts["pair_id"].duplicated()
    ones = verdicts[~second]
    others = verdicts[second].set_index("pair_id").loc[ones["pair_id"]]
    return zip(schemas.records(ones), schemas.records(others), strict=True)


def emitted(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[pairs["weight"] > 0]


def _best_first(pairs: pd.DataFrame) -> pd.DataFrame:
    # "agreement" sorts before "disagreement".
    return emitted(pairs).sort_values(["outcome", "margin", "pair_id"], ascending=[True, False, True])


def _discard(pairs: pd.DataFrame, rows: pd.Index, reason: str) -> None:
    pairs.loc[rows, "weight"] = 0.0
    pairs.loc[rows, "discard_reason"] = reason


def summarize(candidates: pd.DataFrame, pairs: pd.DataFrame) -> dict[str, Any]:
    """What became of the training prompts. The five outcomes add up to `pairs_judged`."""
    candidates, pairs = schemas.in_split(candidates, "train"), schemas.in_split(pairs, "train")
    kept, outcomes = emitted(pairs), pairs["outcome"].value_counts()
    return {
        "prompts_processed": candidates["prompt_id"].nunique(),
        "candidates_sampled": len(candidates),
        "pairs_judged": len(pairs),
        "pairs_emitted": len(kept),
        "pairs_discarded": len(pairs) - len(kept),
        "agreements": int(outcomes.get("agreement", 0)),
        "disagreements": int(outcomes.get("disagreement", 0)),
        "ties": int(outcomes.get("tie", 0)),
        "unreadable": int(outcomes.get("unreadable", 0)),
        "identical": int(outcomes.get("identical", 0)),
        "mean_margin": float(kept["margin"].mean()) if len(kept) else None,
    }
