from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlaif_assets.run import Run
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.stage import Built, Check, Stage
from rlaif_assets.store.results import Result
from rlaif_core import checks, schemas
from rlaif_core.candidates import sample_candidates
from rlaif_core.engines.pinning import PinnedModel

DISTINCT = Check("distinct_candidates", "Most of a prompt's candidates differ.")
FINISHED = Check("replies_finished", "Most replies end before the length limit.")


@dataclass(frozen=True, eq=False)
class Candidates(Stage):
    """The policy's sampled replies to each prompt."""

    prompts: Prompts
    start: Stage | None  # the last round's checkpoint
    gate: Stage | None  # its evaluation, so that no round builds on a regression

    name = "candidates"
    schema = schemas.CANDIDATES
    checks = (DISTINCT, FINISHED)

    def recipe(self, run: Run) -> dict[str, Any]:
        settings = run.settings
        counts = {"n_candidates": settings.sampling.n_candidates, "seed": settings.seed, "round": self.round}
        return run.models.sampler_recipe(None if self._is_elsewhere(run) else run.models.policy) | counts

    def model(self, run: Run) -> PinnedModel | None:
        """None for the policy's server or sampler class."""
        return None if self._is_elsewhere(run) else run.model(self.start)

    def _is_elsewhere(self, run: Run) -> bool:
        return run.settings.policy.samples_elsewhere and not self.start

    def is_settled(self, run: Run, result: Result) -> bool:
        return not (self._is_elsewhere(run) and result.manifest.figures.get("too_long"))

    def build(self, run: Run, folder: Path) -> Built:
        settings, policy = run.settings, self.model(run)
        sampler = run.models.sampler(policy, "candidates")
        prompts = run.result(self.prompts).table()
        table = sample_candidates(
            prompts, sampler, n_candidates=settings.sampling.n_candidates, seed=settings.seed, round_number=self.round
        )
        table.to_parquet(folder / "candidates.parquet", index=False)
        endings = Counter(table["finish_reason"])
        return Built(
            computed=len(sampler.computed),
            reused=len(table) - len(sampler.computed),
            figures={
                "tokens": int(table["tokens"].sum()),
                "cut_off": endings["length"],
                "too_long": endings["prompt_too_long"],
                "refused": endings["refused"],
            },
            provenance=run.models.describe_sampler(policy) | {"seed": settings.seed},
            findings={DISTINCT: checks.distinct_candidates(table), FINISHED: checks.replies_finished(table)},
        )
