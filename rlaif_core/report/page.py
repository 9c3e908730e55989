"""report.html: one file that loads nothing, and shows whatever a model wrote as text."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from rlaif_core import checks, conclusions, schemas
from rlaif_core.evaluation import Evaluation
from rlaif_core.figures import SIGNS
from rlaif_core.report import plots
from rlaif_core.resolution import emitted


def render_report(
    title: str,
    evaluation: Evaluation,
    *,
    history: pd.DataFrame,
    verdicts: pd.DataFrame,
    pairs: pd.DataFrame,
    preferences: pd.DataFrame,
    findings: Mapping[str, checks.Finding],
    provenance: Mapping[str, Any],
    rounds: Sequence[Mapping[str, Any]] = (),
) -> str:
    """The four tables are those that the checkpoint was trained from. `rounds` has each round's figures, this last."""
    figures, script = evaluation.figures, _read("search.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = lambda value, form=".2f": "n/a" if value is None else format(value, form)
    return environment.from_string(_read("page.html.jinja")).render(
        title=title,
        figures=figures,
        headline=conclusions.headline(figures),
        remarks=conclusions.remarks(figures),
        signs=SIGNS,
        win_rate_plot=plots.win_rate_plot(figures),
        training_plots=plots.training_plots(history),
        trend_plot=plots.trend_plot(rounds) if len(rounds) > 1 else None,
        rounds=rounds,
        biases=_biases(schemas.in_split(verdicts, "train"), preferences, evaluation),
        fates=_fates(schemas.in_split(pairs, "train")),
        replies=schemas.records(evaluation.replies),
        findings=findings,
        provenance={name: _text(value) for name, value in provenance.items()},
        style=_read("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return files("rlaif_core.report").joinpath(name).read_text(encoding="utf-8")


def _biases(
    verdicts: pd.DataFrame, preferences: pd.DataFrame, evaluation: Evaluation
) -> dict[str, tuple[tuple[int, int], tuple[int, int]]]:
    decided = evaluation.replies[evaluation.replies["result"] != "tie"]
    won, base, tuned = decided["result"] == "win", decided["base"], decided["tuned"]
    return {
        "In training": (
            checks.slot_a_picks(verdicts),
            checks.longer_wins(preferences["chosen"], preferences["rejected"]),
        ),
        "In the evaluation": (
            checks.slot_a_picks(evaluation.verdicts),
            checks.longer_wins(tuned.where(won, base), base.where(won, tuned)),
        ),
    }


def _fates(pairs: pd.DataFrame) -> dict[str, int]:
    kept = emitted(pairs)
    full, disagreeing = int((kept["weight"] == 1).sum()), int((kept["outcome"] == "disagreement").sum())
    return {
        "Emitted at full weight": full,
        "Down-weighted: small margin": len(kept) - full - disagreeing,
        "Down-weighted: the orders disagree": disagreeing,
    } | {f"Discarded: {reason}": count for reason, count in pairs["discard_reason"].value_counts().items()}


def _text(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "none" if value is None else str(value)
