from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlaif_assets.progress import note
from rlaif_assets.run import Run
from rlaif_assets.stages.candidates import Candidates
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.stage import Built, Check, Stage
from rlaif_core import checks, schemas
from rlaif_core.errors import RlaifError
from rlaif_core.judges.templates import doubts
from rlaif_core.judging import count_fresh, judge_orderings, list_orderings
from rlaif_core.verdicts import principle_means

READABLE = Check("verdicts_readable", "At most 20% of the verdicts are unreadable.", blocking=True)
POSITION = Check("position_bias", "The judge does not mostly pick one slot.")


@dataclass(frozen=True, eq=False)
class RawVerdicts(Stage):
    """The judge's verdict on every pair of a prompt's candidates, in both orders."""

    prompts: Prompts
    candidates: Candidates

    name = "raw_verdicts"
    schema = schemas.VERDICTS
    checks = (READABLE, POSITION)

    def recipe(self, run: Run) -> dict[str, Any]:
        return run.models.judge_recipe(run.settings.training_judge)

    def preflight(self, run: Run) -> None:
        if not run.stored(self):
            run.models.check(run.settings.training_judge)
            for doubt in doubts(run.settings.training_judge):
                note(f"Warning: {doubt}")

    def build(self, run: Run, folder: Path) -> Built:
        settings = run.settings.training_judge
        judge = run.models.judge(settings)
        prompts, candidates = (run.result(stage).table() for stage in self.inputs)
        orderings = list_orderings(prompts, candidates, pointwise=settings.pointwise)
        if not orderings:
            raise RlaifError("The server refused so many candidates that no pair is left. Use other prompts.")
        table = judge_orderings(orderings, judge)
        table.to_parquet(folder / "raw_verdicts.parquet", index=False)
        figures: dict[str, Any] = {
            column: int(table[column].sum()) for column in ("unreadable", "truncated", "identical")
        }
        if settings.pointwise and settings.principles:
            figures["mean_p_yes"] = principle_means(table.loc[~table["identical"], "raw"])
        return Built(
            *count_fresh(orderings, judge.computed),
            figures=figures,
            provenance=run.models.describe_judge(settings) | {"template_hash": run.recipe(self)["template_hash"]},
            findings={READABLE: checks.verdicts_readable(table), POSITION: checks.position_bias(table)},
        )
