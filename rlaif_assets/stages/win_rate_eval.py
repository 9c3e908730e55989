from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlaif_assets.models import describe
from rlaif_assets.run import Run
from rlaif_assets.stages.dpo_checkpoint import DpoCheckpoint
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.raw_verdicts import READABLE
from rlaif_assets.stages.resolved_pairs import ResolvedPairs
from rlaif_assets.stages.stage import Built, Check, Stage
from rlaif_core import checks, evaluation, schemas
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.messages import Messages

NOT_REGRESSED = Check("not_regressed", "The checkpoint is not worse than the starting model.", blocking=True)


@dataclass(frozen=True)
class WinRateEval(Stage):
    """The checkpoint against the starting model, on held-out prompts."""

    prompts: Prompts
    pairs: ResolvedPairs
    checkpoint: DpoCheckpoint

    name = "win_rate_eval"
    schema = schemas.REPLIES
    table = "replies"
    checks = (READABLE, NOT_REGRESSED)

    def recipe(self, run: Run) -> dict[str, Any]:
        return {
            "policy": run.models.sampler_recipe(run.models.policy),
            "judge": run.models.judge_recipe(run.settings.evaluation_judge),
            "seed": run.settings.seed,
        }

    def preflight(self, run: Run) -> None:
        evaluation.heldout_prompts(run.result(self.prompts).table())

    def build(self, run: Run, folder: Path) -> Built:
        settings, models, judging = run.settings, run.models, run.settings.evaluation_judge
        prompts = evaluation.heldout_prompts(run.result(self.prompts).table())
        labelled = settings.eval.labelled_pairs
        pairs = (
            run.result(self.prompts).table("labelled_pairs") if labelled else run.result(self.pairs).table("heldout")
        )
        fresh: set[Messages] = set()

        def measure(model: PinnedModel, whose: str) -> evaluation.Measurement:
            sampler, scorer = models.policy_engines(model, whose)
            measured = evaluation.measure(prompts, pairs, sampler, scorer, seed=settings.seed)
            fresh.update(draw.prompt for draw in sampler.computed)
            return measured

        base = measure(models.policy, "the starting model")
        tuned = measure(models.pin(str(run.result(self.checkpoint).folder)), "the checkpoint")
        judge = models.judge(judging)
        found = evaluation.compare(prompts, base, tuned, judge, pointwise=judging.pointwise)
        fresh.update(case.prompt for case in judge.computed)
        found.replies.to_parquet(folder / "replies.parquet", index=False)
        found.verdicts.to_parquet(folder / "verdicts.parquet", index=False)
        return Built(
            computed=len(fresh),
            reused=len(prompts) - len(fresh),
            figures=found.figures,
            provenance=describe(models.policy)
            | describe(models.judge_model(judging), "judge")
            | {"seed": settings.seed, "template_hash": run.recipe(self)["judge"]["template_hash"]},
            findings={
                READABLE: checks.verdicts_readable(found.verdicts),
                NOT_REGRESSED: checks.not_regressed(found.figures),
            },
        )
