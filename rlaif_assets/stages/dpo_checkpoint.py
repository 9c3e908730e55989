from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rlaif_assets.model_card import model_card
from rlaif_assets.models import describe
from rlaif_assets.run import Run
from rlaif_assets.stages.resolved_pairs import ResolvedPairs
from rlaif_assets.stages.stage import Built, Stage
from rlaif_assets.training import train
from rlaif_core import schemas
from rlaif_core.digests import digest
from rlaif_core.errors import InputError
from rlaif_core.preferences import weight_figures
from rlaif_core.reading.pairs import read_preferences


@dataclass(frozen=True, eq=False)
class _Checkpoint(Stage):
    name = "dpo_checkpoint"
    schema = schemas.HISTORY
    table = "history"

    def recipe(self, run: Run) -> dict[str, Any]:
        settings = run.settings.train.model_dump() | {"learning_rate": run.settings.train.rate}
        policy = run.models.policy
        base = (policy.base or policy).name  # an adapter's configuration names it
        return run.models.policy_recipe(policy) | settings | {"seed": run.settings.seed, "base": base}

    def _train(
        self, run: Run, folder: Path, preferences: pd.DataFrame, origin: dict[str, Any], start: Stage | None = None
    ) -> Built:
        policy = run.models.unchanged(run.model(start))
        figures = train(policy, preferences, run.settings, folder) | weight_figures(preferences)
        provenance = describe(policy) | {"seed": run.settings.seed} | origin
        card = model_card(policy, run.settings.train, figures, provenance)
        (folder / "README.md").write_text(card, encoding="utf-8")
        return Built(computed=1, figures=figures, provenance=provenance)


@dataclass(frozen=True, eq=False)
class DpoCheckpoint(_Checkpoint):
    """The policy after DPO on the emitted training pairs."""

    pairs: ResolvedPairs
    start: Stage | None  # the last round's checkpoint, which is also the reference

    def input_versions(self, run: Run) -> list[str]:
        """The training pairs alone, so that more held-out prompts cost no training."""
        pairs = run.result(self.pairs).manifest.files[self.pairs.files["parquet"]]
        return [pairs, run.result(self.start).data_version] if self.start else [pairs]

    def preflight(self, run: Run) -> None:
        if not run.stored(self):
            from rlaif_core.training.policy import check_compute

            check_compute(run.settings.train, run.settings.compute)

    def build(self, run: Run, folder: Path) -> Built:
        judge = run.settings.training_judge
        origin = run.models.describe_judge(judge, "judge") | {
            "judge_mode": judge.how,
            "principles": [principle.model_dump() for principle in judge.principles],
            "round": self.round,
            "pairs_version": self.input_versions(run)[0],
        }
        return self._train(run, folder, self.pairs.preferences(run), origin, self.start)


@dataclass(frozen=True, eq=False)
class FileCheckpoint(_Checkpoint):
    """The policy after DPO on a file of pairs, which stands in `prompts.path`."""

    def recipe(self, run: Run) -> dict[str, Any]:
        pairs = read_preferences(run.settings.prompts.path, run.settings.prompts.column)
        return super().recipe(run) | {
            "pairs_version": digest(*schemas.records(pairs.preferences)),
            "weights_from": [path.name for path in pairs.exports],
            "unmatched": pairs.unmatched,
        }

    def build(self, run: Run, folder: Path) -> Built:
        origin = {key: run.recipe(self)[key] for key in ("pairs_version", "weights_from", "unmatched")}
        preferences = read_preferences(run.settings.prompts.path, run.settings.prompts.column).preferences
        if digest(*schemas.records(preferences)) != origin["pairs_version"]:
            raise InputError("The pair file changed while it was being read. Run again.")
        return self._train(run, folder, preferences, origin)
