"""How good a judge is, on pairs whose better reply is known. Each pair is judged and resolved as in a run."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.checks import too_unreadable, verdicts_readable
from rlaif_core.judging import Ordering, judge_orderings, list_orderings
from rlaif_core.messages import SIDES, answer_of, as_messages, transcript
from rlaif_core.prompts import question_id
from rlaif_core.protocols import Judge
from rlaif_core.resolution import resolve
from rlaif_core.settings import PairSettings
from rlaif_core.statistics import mean_interval

MARGIN_BANDS = (0.0, 0.1, 0.5, 0.9, 1.0)
MISTAKES = 5


@dataclass(frozen=True)
class Audit:
    pairs: int
    prompts: int
    accuracy: float | None  # a pair without a winner counts half; None if too many verdicts are unreadable
    ci_low: float | None
    ci_high: float | None
    position_consistency: float | None  # of the pairs with two readable verdicts, those whose orders say the same
    longer_baseline: float
    unreadable: float  # a share of the verdicts
    truncated: float  # likewise
    by_margin: list[dict[str, Any]]  # of the pairs with a winner
    beats_chance: bool
    beats_longer: bool
    conclusion: str
    mistakes: list[dict[str, Any]]  # the most confident first


def labelled_orderings(preferences: pd.DataFrame, *, pointwise: bool) -> list[Ordering]:
    """Two for each row: the chosen reply in slot A, then in slot B."""
    prompts, candidates = [], []
    for number, row in enumerate(schemas.records(preferences)):
        identity = {"prompt_id": str(number), "split": "heldout"}
        prompts.append(identity | {"messages": row["prompt"], "reference": row.get("reference", "")})
        for index, side in enumerate(SIDES):
            candidates.append({**identity, "index": index, "text": row[side], "answer": answer_of(row[side])})
    return list_orderings(pd.DataFrame(prompts), pd.DataFrame(candidates), pointwise=pointwise)


def audit(preferences: pd.DataFrame, judge: Judge, *, pointwise: bool) -> Audit:
    verdicts = judge_orderings(labelled_orderings(preferences, pointwise=pointwise), judge)
    orders = schemas.records(verdicts)  # read two at a time
    pairs = pd.DataFrame(map(_scored, schemas.records(preferences), orders, orders))
    asked = max(int((~verdicts["identical"]).sum()), 1)
    consistent = pairs["consistent"].dropna().tolist()
    low, high = _interval(pairs["score"], pairs["question"])
    lead_low, _ = _interval((1 + pairs["score"] - pairs["longer"]) / 2, pairs["question"])
    accuracy, longer = fmean(pairs["score"]), fmean(pairs["longer"])

    rated = not too_unreadable(verdicts)
    if not rated:
        conclusion = f"This judge cannot be rated. {verdicts_readable(verdicts).message}"
    else:
        conclusion = (
            f"The judge ranks {accuracy:.0%} of {len(pairs)} pairs right (95% interval {low:.0%} to {high:.0%}). "
        )
        conclusion += _standing(low, high, lead_low, longer)
    wrong = pairs[pairs["score"] == 0].nlargest(MISTAKES, "margin")
    return Audit(
        pairs=len(pairs),
        prompts=pairs["question"].nunique(),
        accuracy=accuracy if rated else None,
        ci_low=low if rated else None,
        ci_high=high if rated else None,
        position_consistency=fmean(consistent) if consistent else None,
        longer_baseline=longer,
        unreadable=int(verdicts["unreadable"].sum()) / asked,
        truncated=int(verdicts["truncated"].sum()) / asked,
        by_margin=_by_margin(pairs[pairs["score"] != 0.5]),
        beats_chance=rated and low > 0.5,
        beats_longer=rated and lead_low > 0.5,
        conclusion=conclusion,
        mistakes=wrong.assign(row=wrong.index + 1)[["row", "prompt", *SIDES, "margin", "reason"]].to_dict("records"),
    )


def _scored(row: dict[str, Any], first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    resolution, messages = resolve(first, second, PairSettings()), as_messages(row["prompt"])
    # Toward the chosen reply. Their mean is small for a judge that is sure only of a slot.
    leanings = [
        {slot: 1, "tie": 0}.get(verdict["preferred"], -1) * verdict["margin"]
        for verdict, slot in ((first, "A"), (second, "B"))
    ]
    same = resolution.outcome == "agreement" or first["preferred"] == second["preferred"] == "tie"
    chosen, rejected = (answer_of(row[side]) for side in SIDES)
    return {
        "question": question_id(messages),
        "prompt": transcript(messages),
        "chosen": chosen,
        "rejected": rejected,
        "score": float(resolution.chosen_index == 0) if resolution.weight else 0.5,
        "longer": 0.5 if len(chosen) == len(rejected) else float(len(chosen) > len(rejected)),
        "margin": abs(fmean(leanings)),
        "consistent": None if resolution.outcome in ("identical", "unreadable") else same,
        "reason": (first if leanings[0] <= leanings[1] else second)["reason"],
    }


def _interval(scores: pd.Series, prompts: pd.Series) -> tuple[float, float]:
    return mean_interval([group.tolist() for _, group in scores.groupby(prompts)])


def _by_margin(decided: pd.DataFrame) -> list[dict[str, Any]]:
    bands = decided["margin"].map(lambda margin: bisect_right(MARGIN_BANDS[1:-1], margin))
    return [
        {"from": low, "to": high, "pairs": len(scores), "accuracy": fmean(scores)}
        for band, (low, high) in enumerate(pairwise(MARGIN_BANDS))
        if len(scores := decided.loc[bands == band, "score"])
    ]


def _standing(low: float, high: float, lead_low: float, longer: float) -> str:
    baseline = f"always picking the longer reply ({longer:.0%})"
    remedy = "Use a larger judge or concrete principles, or audit on more pairs."
    if high < 0.5:
        return "That is worse than chance. Check its principles, and that chosen and rejected are not swapped."
    if low <= 0.5:
        return f"On this evidence it is no better than chance{f', nor than {baseline}' * (lead_low <= 0.5)}. {remedy}"
    if lead_low <= 0.5:
        return f"It beats chance, but on this evidence is no better than {baseline}. {remedy}"
    return f"It beats both chance and {baseline}."
