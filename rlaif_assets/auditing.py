"""`rlaif audit`: the experiment's judge on labelled pairs. Its verdicts are stored like any others."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from rlaif_assets.planning import plan_judging
from rlaif_assets.run import Run
from rlaif_core.audit import audit, labelled_orderings
from rlaif_core.messages import as_dicts, as_messages
from rlaif_core.prompts import with_system
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.settings import PromptSettings


def audit_judge(run: Run, pairs: Path, *, dry_run: bool) -> dict[str, Any]:
    settings, preferences = run.settings.training_judge, _labelled(pairs, run.settings.prompts)
    if dry_run:
        return plan_judging(run, settings, labelled_orderings(preferences, pointwise=settings.pointwise)).figures()
    found = audit(preferences, run.models.judge(settings), pointwise=settings.pointwise)
    judge = run.models.describe_judge(settings, "judge") | {"mode": settings.how}
    return asdict(found) | judge | run.take_usage() | ({"error": found.conclusion} if found.accuracy is None else {})


def _labelled(path: Path, settings: PromptSettings) -> pd.DataFrame:
    """The pairs with the system message and the reference that the judge would see in a run."""
    pairs = read_preferences(path, settings.column, settings.reference)
    prompts = [as_dicts(with_system(as_messages(prompt), settings.system)) for prompt in pairs.preferences["prompt"]]
    return pairs.preferences.assign(prompt=prompts, reference=pairs.references)
