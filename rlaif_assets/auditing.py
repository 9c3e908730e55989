"""`rlaif audit`: the experiment's judge on labelled pairs. Its verdicts are stored like any others."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlaif_assets.planning import plan_judging
from rlaif_assets.run import Run
from rlaif_core.audit import audit, labelled_orderings
from rlaif_core.preferences import read_preferences


def audit_judge(run: Run, pairs: Path, *, dry_run: bool) -> dict[str, Any]:
    settings, preferences = run.settings.training_judge, read_preferences(pairs).preferences
    if dry_run:
        return plan_judging(run, settings, labelled_orderings(preferences, pointwise=settings.pointwise)).figures()
    found = audit(preferences, run.models.judge(settings), pointwise=settings.pointwise)
    return asdict(found) | run.models.describe_judge(settings, "judge") | {"mode": settings.mode} | run.take_usage()
