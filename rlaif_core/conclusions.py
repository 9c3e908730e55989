"""An evaluation's figures in plain sentences, for the closing summary and the report."""

from collections.abc import Mapping
from typing import Any

from rlaif_core.figures import SIGNS

Figures = Mapping[str, Any]

_CLAIMS = {
    "improved": "The checkpoint is better than the starting model, by this judge",
    "regressed": "The checkpoint is worse than the starting model, by this judge",
    "inconclusive": "The evaluation cannot tell the checkpoint from the starting model",
}


def headline(figures: Figures) -> str:
    if not figures["evaluated"]:
        return str(figures["caveat"])
    prompts = figures["wins"] + figures["ties"] + figures["losses"]
    return (
        f"{_CLAIMS[figures['verdict']]}: its win rate on {prompts} held-out prompt{'s' * (prompts != 1)} is "
        "{win_rate:.2f} (95% interval {ci_low:.2f} to {ci_high:.2f}).".format_map(figures)
    )


def remarks(figures: Figures) -> list[str]:
    """What a reader should know before acting on the headline."""
    said = [_on_settling(figures), _on_length(figures), *(_on_sign(sign, figures) for sign in figures["signs_moved"])]
    if figures["judge_trained_against"]:
        said.append(
            "The evaluation's judge is the one that the checkpoint was trained against, so pleasing it counts as "
            "improving. Set eval.judge to another model for a second opinion."
        )
    return [sentence for sentence in said if sentence]


def _on_settling(figures: Figures) -> str | None:
    if figures["verdict"] != "inconclusive" or not figures["evaluated"]:
        return None
    if figures["wins"] <= figures["losses"]:
        return (
            "Wins do not outnumber losses, so nothing suggests that more prompts would show a gain. Read some pairs: "
            "training teaches only what some candidates already do and the judge clearly prefers. Try a more concrete "
            "principle, a prompts.system that draws the behaviour out, or a larger judge."
        )
    return f"If these shares hold, about {figures['prompts_to_settle']:,} held-out prompts in all would settle it."


def _on_length(figures: Figures) -> str | None:
    raw, controlled = figures["win_rate"], figures["length_controlled_win_rate"]
    if figures["verdict"] != "improved":
        return None
    if controlled is None:
        return f"The win may be down to length alone. {figures['length_control_reason']}"
    if controlled - 0.5 > (raw - 0.5) / 2:
        return None
    return (
        f"{'The' if controlled <= 0.55 else 'Most of the'} win vanishes under length control: "
        f"at equal lengths the win rate would be {controlled:.2f}, not {raw:.2f}."
    )


def _on_sign(sign: str, figures: Figures) -> str:
    if sign == "drift":
        return (
            f"The checkpoint has drifted far from the starting policy, by {figures['drift']:.2f} nats per token. "
            "A higher train.beta or a lower train.learning_rate keeps it closer."
        )
    was, now = figures[f"{sign}_base"], figures[f"{sign}_tuned"]
    if sign == "mean_characters":
        return f"Replies {'grew' if now > was else 'shrank'} from {was:.0f} to {now:.0f} characters on average."
    return f"{SIGNS[sign]} rose from {was:.0%} to {now:.0%}."
