from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from rlaif_assets.models import describe
from rlaif_assets.run import Run
from rlaif_assets.stages.dpo_checkpoint import DpoCheckpoint
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.raw_verdicts import READABLE, RawVerdicts
from rlaif_assets.stages.resolved_pairs import ResolvedPairs
from rlaif_assets.stages.stage import Built, Check, Stage
from rlaif_core import checks, evaluation, schemas
from rlaif_core.checks import Finding
from rlaif_core.messages import Messages
from rlaif_core.report.page import render_report
from rlaif_core.report.text_plots import curve, win_rates

NOT_REGRESSED = Check("not_regressed", "The checkpoint is not worse than the starting model.", blocking=True)
REQUIRED = Check("requirements_met", "The last round's figures are within eval.require.", blocking=True)


@dataclass(frozen=True, eq=False)
class WinRateEval(Stage):
    """The checkpoint against the starting model, on held-out prompts."""

    prompts: Prompts
    verdicts: RawVerdicts
    pairs: ResolvedPairs
    heldout_pairs: ResolvedPairs  # the first round's
    checkpoint: DpoCheckpoint
    previous: "WinRateEval | None"

    name = "win_rate_eval"
    schema = schemas.REPLIES
    table = "replies"
    checks = (READABLE, NOT_REGRESSED, REQUIRED)
    files: ClassVar = {"report": "report.html"}

    def recipe(self, run: Run) -> dict[str, Any]:
        settings = run.settings
        require = settings.eval.require if self.round == settings.rounds else {}
        return {
            "policy": run.models.sampler_recipe(run.models.policy),
            "judge": run.models.judge_recipe(settings.evaluation_judge),
            "seed": settings.seed,
            "require": {name: bounds.model_dump() for name, bounds in require.items()},
        }

    def preflight(self, run: Run) -> None:
        evaluation.heldout_prompts(run.result(self.prompts).table())
        if not run.stored(self):
            run.models.check(run.settings.evaluation_judge)

    def build(self, run: Run, folder: Path) -> Built:
        found, computed = self._evaluate(run)
        recipe, judge = run.recipe(self), run.settings.evaluation_judge
        provenance = describe(run.models.policy) | run.models.describe_judge(judge, "judge")
        provenance |= {"seed": recipe["seed"], "round": self.round, "template_hash": recipe["judge"]["template_hash"]}
        findings = {
            READABLE: checks.verdicts_readable(found.verdicts),
            NOT_REGRESSED: checks.not_regressed(found.figures),
            REQUIRED: checks.requirements_met(found.figures, recipe["require"]),
        }
        found.replies.to_parquet(folder / "replies.parquet", index=False)
        found.verdicts.to_parquet(folder / "verdicts.parquet", index=False)
        (folder / self.files["report"]).write_text(self._report(run, found, findings, provenance), encoding="utf-8")
        rounds = [*self._earlier(run), found.figures]
        history = run.result(self.checkpoint).table("history")
        return Built(
            computed=computed,
            reused=len(found.replies) - computed,
            figures=found.figures | {"win_rate_by_round": [figures["win_rate"] for figures in rounds]},
            provenance=provenance,
            findings=findings,
            plots={"win_rate": win_rates(rounds)}
            | {name: curve(history[name].tolist()) for name in ("loss", "reward_margin")},
        )

    def preferences(self, run: Run) -> pd.DataFrame:
        """The pairs on which preference accuracy is measured."""
        if run.settings.eval.labelled_pairs:
            return run.result(self.prompts).table("labelled_pairs")
        return run.result(self.heldout_pairs).table("heldout")

    def _evaluate(self, run: Run) -> tuple[evaluation.Evaluation, int]:
        """Also gives the number of prompts that needed a new reply or verdict."""
        settings, models = run.settings, run.models
        prompts, pairs = evaluation.heldout_prompts(run.result(self.prompts).table()), self.preferences(run)
        fresh: set[Messages] = set()

        def measure(checkpoint: Stage | None, tuned: evaluation.Measurement | None) -> evaluation.Measurement:
            whose = "the checkpoint" if checkpoint else "the starting model"
            sampler, scorer = models.policy_engines(run.model(checkpoint), whose)
            measured = evaluation.measure(prompts, pairs, sampler, scorer, seed=settings.seed, tuned=tuned)
            fresh.update(draw.prompt for draw in sampler.computed)
            return measured

        tuned = measure(self.checkpoint, None)
        base, judge = measure(None, tuned), models.judge(settings.evaluation_judge)
        same = run.recipe(self)["judge"]["model"] == run.recipe(self.verdicts)["model"]
        pointwise = settings.evaluation_judge.pointwise
        found = evaluation.compare(prompts, base, tuned, judge, pointwise=pointwise, trained_against=same)
        return found, len(fresh | {case.prompt for case in judge.computed})

    def _earlier(self, run: Run) -> list[dict[str, Any]]:
        return [*self.previous._earlier(run), run.result(self.previous).manifest.figures] if self.previous else []

    def _report(
        self, run: Run, found: evaluation.Evaluation, findings: dict[Check, Finding], provenance: dict[str, Any]
    ) -> str:
        made = {
            stage: run.result(stage) for stage in (self.pairs.candidates, self.verdicts, self.pairs, self.checkpoint)
        }
        earlier = {
            f"{stage.name}: {name}": finding
            for stage, result in made.items()
            for name, finding in result.manifest.findings.items()
        }
        return render_report(
            Path(provenance["model"]).name,
            found,
            history=made[self.checkpoint].table("history"),
            verdicts=made[self.verdicts].table(),
            pairs=made[self.pairs].table(),
            preferences=self.pairs.preferences(run),
            findings=earlier | {f"{self.name}: {check.name}": finding for check, finding in findings.items()},
            provenance=provenance
            | {"evaluation": run.recipe(self)}
            | {
                stage.name: result.manifest.provenance | {"data_version": result.data_version}
                for stage, result in made.items()
            },
            rounds=[*self._earlier(run), found.figures],
        )
