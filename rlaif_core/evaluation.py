"""The starting model against the checkpoint, on held-out prompts."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.candidates import fill_slots
from rlaif_core.checks import too_unreadable
from rlaif_core.digests import derive_seed
from rlaif_core.errors import InputError
from rlaif_core.judging import judge_orderings, list_orderings
from rlaif_core.messages import transcript
from rlaif_core.preferences import replies_of
from rlaif_core.prompts import messages_by_id
from rlaif_core.protocols import CandidateSampler, Judge, ReplyScorer
from rlaif_core.resolution import resolve_pairs
from rlaif_core.settings import PairSettings
from rlaif_core.statistics import win_rate

BASE, TUNED = 0, 1


@dataclass(frozen=True)
class Measurement:
    """One model's side of the evaluation."""

    replies: pd.DataFrame  # a candidates table with one row for each prompt
    accuracy: float | None


@dataclass(frozen=True)
class Evaluation:
    replies: pd.DataFrame
    verdicts: pd.DataFrame
    figures: dict[str, Any]


def heldout_prompts(prompts: pd.DataFrame) -> pd.DataFrame:
    heldout = schemas.in_split(prompts, "heldout")
    if heldout.empty:
        raise InputError(
            "No prompt is held out, so there is nothing to evaluate on. "
            "Add prompts, or set prompts.heldout to a larger share or to a file."
        )
    return heldout


def measure(
    prompts: pd.DataFrame, preferences: pd.DataFrame, sampler: CandidateSampler, scorer: ReplyScorer, *, seed: int
) -> Measurement:
    """Every model draws from the same random stream, so two equal models give equal replies."""
    slots = [
        prompt | {"index": BASE, "seed": derive_seed("evaluation", seed, prompt["prompt_id"])}
        for prompt in schemas.records(prompts)
    ]
    return Measurement(fill_slots(slots, sampler), preference_accuracy(preferences, scorer))


def preference_accuracy(preferences: pd.DataFrame, scorer: ReplyScorer) -> float | None:
    """The share of pairs whose chosen reply has the higher mean token log-probability."""
    pairs = [replies_of(row) for row in schemas.records(preferences)]
    scores = dict(scorer(list(dict.fromkeys(reply for pair in pairs for reply in pair))))
    scored = [(scores[chosen], scores[rejected]) for chosen, rejected in pairs]
    hits = [chosen > rejected for chosen, rejected in scored if chosen is not None and rejected is not None]
    return fmean(hits) if hits else None


def compare(
    prompts: pd.DataFrame, base: Measurement, tuned: Measurement, judge: Judge, *, pointwise: bool
) -> Evaluation:
    candidates = pd.concat([base.replies, tuned.replies.assign(index=TUNED)])
    verdicts = judge_orderings(list_orderings(prompts, candidates, pointwise=pointwise), judge)
    messages = messages_by_id(prompts)
    rows = (
        pair
        | {"prompt": transcript(messages[pair["prompt_id"]]), "base": before, "tuned": after, "result": _result(pair)}
        for pair, before, after in zip(
            schemas.records(resolve_pairs(verdicts, PairSettings())),
            base.replies["answer"],
            tuned.replies["answer"],
            strict=True,
        )
    )
    replies = schemas.table(schemas.REPLIES, rows)
    delta = None if base.accuracy is None or tuned.accuracy is None else tuned.accuracy - base.accuracy
    figures = _head_to_head(replies, verdicts) | {
        "preference_accuracy_base": base.accuracy,
        "preference_accuracy_tuned": tuned.accuracy,
        "preference_accuracy_delta": delta,
    }
    for side in ("base", "tuned"):
        figures[f"distinct_share_{side}"] = replies[side].nunique() / len(replies)
        figures[f"mean_characters_{side}"] = float(replies[side].str.len().mean())
    return Evaluation(replies, verdicts, figures)


def _result(pair: dict[str, Any]) -> str:
    if pair["weight"] < 1:
        return "tie"
    return "win" if pair["chosen_index"] == TUNED else "loss"


def _head_to_head(replies: pd.DataFrame, verdicts: pd.DataFrame) -> dict[str, Any]:
    wins, ties, losses = (int((replies["result"] == result).sum()) for result in ("win", "tie", "loss"))
    disagreements = int((replies["outcome"] == "disagreement").sum())
    compared = int((replies["outcome"] != "identical").sum())
    figures = vars(win_rate(wins, ties, losses)) | {
        "wins": wins,
        "ties": ties,
        "losses": losses,
        "disagreements": disagreements,
        "unreadable": int(verdicts["unreadable"].sum()),
        "truncated": int(verdicts["truncated"].sum()),
        "evaluated": True,
        "caveat": None,
    }
    if too_unreadable(verdicts):  # counted as ties, junk would read as a respectable 50%
        figures |= {"win_rate": None, "ci_low": None, "ci_high": None, "verdict": "inconclusive", "evaluated": False}
        figures["caveat"] = "Too many of the judge's verdicts are unreadable, so the checkpoint is unevaluated."
    elif figures["verdict"] == "inconclusive" and disagreements > compared / 2:
        figures["evaluated"] = False
        figures["caveat"] = (
            f"This judge cannot tell: its two orders disagree on {disagreements} of {compared} prompts, so even a "
            "wrecked model would tie, and the checkpoint is unevaluated. Set eval.judge to a larger model, or to "
            "mode rubric or classifier, which have no order."
        )
    return figures
