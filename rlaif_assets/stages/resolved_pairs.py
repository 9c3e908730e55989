from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from rlaif_assets.run import Run
from rlaif_assets.stages.candidates import Candidates
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.raw_verdicts import RawVerdicts
from rlaif_assets.stages.stage import Built, Check, Stage
from rlaif_core import checks, schemas
from rlaif_core.preferences import build_preferences, export_paths, export_preferences, read_export, weight_figures
from rlaif_core.resolution import resolve_pairs, summarize

EMITTED = Check("pairs_emitted", "At least one pair is left to train on.", blocking=True)
NO_LEAK = Check("heldout_not_trained_on", "No held-out prompt is in the training pairs.", blocking=True)
LENGTH = Check("length_bias", "The longer reply does not win nearly always.")


@dataclass(frozen=True, eq=False)
class ResolvedPairs(Stage):
    """Each pair's winner and weight, from its two verdicts, and the export of the training pairs."""

    prompts: Prompts
    candidates: Candidates
    verdicts: RawVerdicts

    name = "resolved_pairs"
    schema = schemas.RESOLVED_PAIRS
    checks = (EMITTED, NO_LEAK, LENGTH)
    files: ClassVar = {kind: path.name for kind, path in export_paths(Path("pairs.jsonl")).items()}

    def recipe(self, run: Run) -> dict[str, Any]:
        return run.settings.pairs.model_dump()

    def build(self, run: Run, folder: Path) -> Built:
        prompts, candidates, verdicts = (run.result(stage).table() for stage in self.inputs)
        pairs = resolve_pairs(verdicts, run.settings.pairs)
        pairs.to_parquet(folder / "resolved_pairs.parquet", index=False)
        train, heldout = (build_preferences(prompts, candidates, pairs, split) for split in ("train", "heldout"))
        export_preferences(train, folder / self.files["jsonl"])
        heldout.to_parquet(folder / "heldout.parquet", index=False)
        return Built(
            computed=len(pairs),
            figures=summarize(candidates, pairs) | weight_figures(train),
            findings={
                EMITTED: checks.pairs_emitted(pairs),
                NO_LEAK: checks.heldout_not_trained_on(train, schemas.in_split(prompts, "heldout")["messages"]),
                LENGTH: checks.length_bias(train),
            },
        )

    def preferences(self, run: Run) -> pd.DataFrame:
        """The training pairs with their text."""
        return read_export(run.result(self).folder / self.files["parquet"])
