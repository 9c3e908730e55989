"""Checks on a run. Each says what it saw and, if it fails, what to change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.messages import as_messages
from rlaif_core.prompts import question_id
from rlaif_core.resolution import emitted

MAX_UNREADABLE = 0.2
MAX_SAME_SLOT = 0.75
MAX_LONGER_WINS = 0.75
MIN_DISTINCT = 0.75
MAX_CUT_OFF = 0.5
MIN_EVIDENCE = 10  # fewer verdicts or pairs show no bias


@dataclass(frozen=True)
class Finding:
    passed: bool
    message: str


def _finding(passed: object, seen: str, remedy: str) -> Finding:
    return Finding(bool(passed), seen if passed else f"{seen} {remedy}")


def heldout_not_trained_on(preferences: pd.DataFrame, heldout: pd.Series) -> Finding:
    """Compares the text itself, so that it does not rest on the split that it checks."""
    trained = {question_id(as_messages(prompt)) for prompt in preferences["prompt"]}
    leaked = trained & {question_id(as_messages(prompt)) for prompt in heldout}
    return _finding(
        not leaked,
        f"{len(leaked)} held-out prompts are among the {len(trained)} that are trained on.",
        "The evaluation would flatter the model. Remove them from the training prompts.",
    )


def pairs_emitted(pairs: pd.DataFrame) -> Finding:
    train = schemas.in_split(pairs, "train")
    reasons = ", ".join(f"{reason}: {count}" for reason, count in train["discard_reason"].value_counts().items())
    return _finding(
        len(emitted(train)),
        f"{len(emitted(train))} of {len(train)} pairs were emitted"
        + (f" (discarded as {reasons})." if reasons else "."),
        "For identical candidates, raise sampling.temperature. For ties or disagreements, use a larger judge, "
        "or mode rubric with concrete principles.",
    )


def too_unreadable(verdicts: pd.DataFrame) -> bool:
    return bool(verdicts["unreadable"].sum() > MAX_UNREADABLE * (~verdicts["identical"]).sum())


def verdicts_readable(verdicts: pd.DataFrame) -> Finding:
    junk = verdicts[verdicts["unreadable"]]
    seen = f"{len(junk)} of {(~verdicts['identical']).sum()} verdicts are unreadable."
    if len(junk):
        seen += f" One of them ({junk['reason'].iloc[0]}): {junk['raw'].iloc[0][:300]!r}."
    return _finding(
        not too_unreadable(verdicts),
        seen,
        "Use a larger judge or another judge.mode (small models rarely write JSON), "
        "or raise judge.max_tokens if its output is cut off.",
    )


def slot_a_picks(verdicts: pd.DataFrame) -> tuple[int, int]:
    """How many verdicts picked slot A, and how many picked either."""
    return int((verdicts["preferred"] == "A").sum()), int((verdicts["preferred"] != "tie").sum())


def position_bias(verdicts: pd.DataFrame) -> Finding:
    """Each pair is shown in both orders, so a fair judge picks each slot half the time."""
    first, decided = slot_a_picks(verdicts)
    slot, picks = ("A", first) if 2 * first >= decided else ("B", decided - first)
    return _finding(
        decided < MIN_EVIDENCE or picks <= MAX_SAME_SLOT * decided,
        f"The judge picked slot {slot} in {picks} of {decided} decided verdicts.",
        "It follows the position more than the text. Use a larger judge, or mode rubric, which has no position.",
    )


def longer_wins(winners: pd.Series, losers: pd.Series) -> tuple[int, int]:
    """How many pairs the longer reply won, and how many have a longer reply."""
    difference = winners.str.len() - losers.str.len()
    return int((difference > 0).sum()), int((difference != 0).sum())


def length_bias(preferences: pd.DataFrame) -> Finding:
    longer, unequal = longer_wins(preferences["chosen"], preferences["rejected"])
    return _finding(
        unequal < MIN_EVIDENCE or longer <= MAX_LONGER_WINS * unequal,
        f"The longer reply won {longer} of {unequal} pairs of unequal length.",
        "Training will mostly teach length. Add a principle that asks for brevity, or use another judge.",
    )


def distinct_candidates(candidates: pd.DataFrame) -> Finding:
    distinct = len(candidates.drop_duplicates(["prompt_id", "answer"]))
    return _finding(
        distinct >= MIN_DISTINCT * len(candidates),
        f"{distinct} of {len(candidates)} candidates are distinct within their prompt.",
        "Equal candidates make no pair. Raise sampling.temperature, top_k or top_p.",
    )


def replies_finished(candidates: pd.DataFrame) -> Finding:
    cut_off, unanswered = ((candidates["finish_reason"] == reason).sum() for reason in ("length", "prompt_too_long"))
    seen = f"{cut_off} of {len(candidates)} candidates were cut off by the length limit."
    if refused := (candidates["finish_reason"] == "refused").sum():
        seen += f" The server refused {refused}, which are in no pair."
    if unanswered:
        seen += f" {unanswered} are empty because their prompt fills the model's context."
        return Finding(False, f"{seen} Shorten those prompts.")
    if refused:
        return Finding(False, f"{seen} Check their prompts against its content policy.")
    return _finding(
        cut_off <= MAX_CUT_OFF * len(candidates),
        seen,
        "The judge compares only their openings. Raise sampling.max_new_tokens, "
        "or ask for short replies in prompts.system.",
    )


def not_regressed(figures: Mapping[str, Any]) -> Finding:
    return _finding(
        figures["verdict"] != "regressed",
        "The verdict is {verdict}: {wins} wins, {ties} ties, {losses} losses.".format_map(figures),
        "The checkpoint is worse than the starting model. Lower train.learning_rate or train.epochs, "
        "and read some pairs to see whether the judge prefers what you do.",
    )


def requirements_met(figures: Mapping[str, Any], require: Mapping[str, Mapping[str, float | None]]) -> Finding:
    """`require` maps names among `figures.FIGURES` to a `min`, a `max` or both. A bound itself passes."""
    if require and not figures["evaluated"]:
        return Finding(False, f"An unevaluated checkpoint cannot meet eval.require. {figures['caveat']}")
    misses = [miss for name, bounds in require.items() if (miss := _miss(name, figures[name], **bounds))]
    return _finding(
        not misses,
        f"{len(require) - len(misses)} of {len(require)} requirements are met.",
        f"The checkpoint misses eval.require: {'; '.join(misses)}.",
    )


def _miss(name: str, value: float | None, min: float | None = None, max: float | None = None) -> str | None:
    if value is None:
        return f"{name} could not be measured"
    if min is not None and value < min and not math.isclose(value, min):  # 110 / 100 - 1 is not quite 0.1
        return f"{name} is {value:g}, below the minimum of {min:g}"
    if max is not None and value > max and not math.isclose(value, max):
        return f"{name} is {value:g}, above the maximum of {max:g}"
    return None
