"""The starting model against the checkpoint, on held-out prompts."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.candidates import fill_slots
from rlaif_core.checks import too_unreadable
from rlaif_core.digests import derive_seed
from rlaif_core.errors import InputError
from rlaif_core.figures import ACCURACY
from rlaif_core.judging import Ordering, judge_orderings, list_orderings
from rlaif_core.messages import as_messages, transcript
from rlaif_core.preferences import replies_of
from rlaif_core.prompts import messages_by_id
from rlaif_core.protocols import CandidateSampler, Judge, Reply, ReplyScorer
from rlaif_core.resolution import resolve_pairs
from rlaif_core.settings import PairSettings
from rlaif_core.signs import sign_figures
from rlaif_core.statistics import LengthControl, length_controlled, paired_interval, prompts_to_settle, win_rate

BASE, TUNED = 0, 1
_SCORES = {"win": 1.0, "tie": 0.5, "loss": 0.0}


@dataclass(frozen=True)
class Measurement:
    """One model's side of the evaluation."""

    replies: pd.DataFrame  # a candidates table with one row for each prompt
    pairs: list[list[Reply]]  # the held-out pairs, chosen first
    log_probabilities: Mapping[Reply, float | None]  # per token, of those pairs and of the checkpoint's replies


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


def sample_replies(prompts: pd.DataFrame, sampler: CandidateSampler, *, seed: int) -> pd.DataFrame:
    """Every model draws from the same random stream, so two equal models give equal replies."""
    slots = [
        prompt | {"index": BASE, "seed": derive_seed("evaluation", seed, prompt["prompt_id"])}
        for prompt in schemas.records(prompts)
    ]
    return fill_slots(slots, sampler)


def head_to_head_orderings(
    prompts: pd.DataFrame, base: pd.DataFrame, tuned: pd.DataFrame, *, pointwise: bool
) -> list[Ordering]:
    return list_orderings(prompts, pd.concat([base, tuned.assign(index=TUNED)]), pointwise=pointwise)


def measure(
    prompts: pd.DataFrame,
    preferences: pd.DataFrame,
    sampler: CandidateSampler,
    scorer: ReplyScorer,
    *,
    seed: int,
    tuned: Measurement | None = None,
) -> Measurement:
    """Drift needs both models to score the checkpoint's replies. So that each is loaded once, measure the checkpoint
    first, and pass the result as `tuned` when measuring the starting model.
    """
    replies = sample_replies(prompts, sampler, seed=seed)
    pairs = [replies_of(row) for row in schemas.records(preferences)]
    asked = [*(reply for pair in pairs for reply in pair), *_sampled(prompts, tuned.replies if tuned else replies)]
    return Measurement(replies, pairs, dict(scorer(list(dict.fromkeys(asked)))))


def _sampled(prompts: pd.DataFrame, replies: pd.DataFrame) -> list[Reply]:
    return [
        Reply(as_messages(messages), text, ending == "stop")
        for messages, text, ending in zip(prompts["messages"], replies["text"], replies["finish_reason"], strict=True)
        if ending != "prompt_too_long"
    ]


def compare(
    prompts: pd.DataFrame,
    base: Measurement,
    tuned: Measurement,
    judge: Judge,
    *,
    pointwise: bool,
    trained_against: bool = False,
) -> Evaluation:
    """`trained_against` says that this judge's model also made the checkpoint's training pairs."""
    verdicts = judge_orderings(head_to_head_orderings(prompts, base.replies, tuned.replies, pointwise=pointwise), judge)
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
    drift = _drift(_sampled(prompts, tuned.replies), base, tuned)
    figures = (
        _head_to_head(replies, verdicts)
        | _preference_accuracy(base, tuned)
        | sign_figures(list(messages.values()), base.replies, tuned.replies, drift)
        | {"judge_trained_against": trained_against}
    )
    return Evaluation(replies, verdicts, figures)


def _drift(sampled: list[Reply], base: Measurement, tuned: Measurement) -> float | None:
    """How much likelier the checkpoint finds its own replies than the starting model does, in nats per token."""
    if not set(sampled) <= base.log_probabilities.keys():
        return None
    both = [(base.log_probabilities[reply], tuned.log_probabilities[reply]) for reply in sampled]
    gains = [after - before for before, after in both if before is not None and after is not None]
    return fmean(gains) if gains else None


def _preference_accuracy(base: Measurement, tuned: Measurement) -> dict[str, float | None]:
    """The share of pairs whose chosen reply has the higher mean token log-probability, of those that both can score."""
    hits, changes = [], defaultdict(list)
    for chosen, rejected in tuned.pairs:
        before, after = (_ranks_first(model, chosen, rejected) for model in (base, tuned))
        if before is not None and after is not None:
            hits.append((before, after))
            changes[chosen.prompt].append(after - before)
    if not hits:
        return dict.fromkeys(ACCURACY)
    was, now = map(fmean, zip(*hits, strict=True))
    return dict(zip(ACCURACY, (was, now, now - was, *paired_interval(list(changes.values()))), strict=True))


def _ranks_first(model: Measurement, chosen: Reply, rejected: Reply) -> bool | None:
    first, second = model.log_probabilities[chosen], model.log_probabilities[rejected]
    return None if first is None or second is None else first > second


def _result(pair: dict[str, Any]) -> str:
    if pair["weight"] < 1:
        return "tie"
    return "win" if pair["chosen_index"] == TUNED else "loss"


def _head_to_head(replies: pd.DataFrame, verdicts: pd.DataFrame) -> dict[str, Any]:
    wins, ties, losses = (int((replies["result"] == result).sum()) for result in _SCORES)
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
    lengths = (replies[side].str.len().tolist() for side in ("base", "tuned"))
    control = length_controlled(replies["result"].map(_SCORES).tolist(), *lengths)
    if too_unreadable(verdicts):  # counted as ties, junk would read as a respectable 50%
        control = LengthControl(None, "There is no win rate to control.")
        figures |= {"win_rate": None, "ci_low": None, "ci_high": None, "verdict": "inconclusive", "evaluated": False}
        figures["caveat"] = "Too many of the judge's verdicts are unreadable, so the checkpoint is unevaluated."
    elif figures["verdict"] == "inconclusive" and disagreements > compared / 2:
        figures["evaluated"] = False
        figures["caveat"] = (
            f"This judge cannot tell: its two orders disagree on {disagreements} of {compared} prompts, so even a "
            "wrecked model would tie, and the checkpoint is unevaluated. Set eval.judge to a larger model, or to "
            "mode rubric or classifier, which have no order."
        )
    unsettled = figures["evaluated"] and figures["verdict"] == "inconclusive"
    return figures | {
        "length_controlled_win_rate": control.win_rate,
        "length_control_reason": control.reason,
        "prompts_to_settle": prompts_to_settle(wins, ties, losses) if unsettled else None,
    }
