"""A schedule that runs an experiment only when something has changed."""

from pathlib import Path

import dagster as dg

from rlaif_assets.assets import EXPERIMENT_TAG, FAILED_CHECK, FINGERPRINT_TAG, FINISHED, OUTCOME_TAG, identifier
from rlaif_assets.experiment import Experiment
from rlaif_assets.resource import close_killed_runs
from rlaif_assets.run import Run
from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.store.store import Store


def build_schedule(experiment: Experiment, cron: str, store_folder: Path) -> dg.ScheduleDefinition:
    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        instance, store = context.instance, Store(store_folder)
        close_killed_runs(instance, store)
        fingerprint = Run(experiment, store).fingerprint(pipeline())
        same = {FINGERPRINT_TAG: fingerprint}

        def latest(tags: dict[str, str], run_ids: list[str] | None = None) -> dg.DagsterRun | None:
            filters = dg.RunsFilter(run_ids=run_ids, tags={EXPERIMENT_TAG: experiment.name, **tags})
            return next(iter(instance.get_runs(filters, limit=1)), None)

        if (last := latest({OUTCOME_TAG: FINISHED})) and last.tags[FINGERPRINT_TAG] == fingerprint:
            return dg.SkipReason(f"No setting, prompt file or model has changed since run {last.run_id[:8]} finished.")
        if failed := latest(same | {OUTCOME_TAG: FAILED_CHECK}):
            return dg.SkipReason(f"Run {failed.run_id[:8]} failed a check on these same inputs, and would again.")
        if (live := list(store.runs())) and (running := latest(same, live)):
            return dg.SkipReason(f"Run {running.run_id[:8]} is still working on these same inputs.")
        return dg.RunRequest()

    name = identifier(experiment.name)
    return dg.ScheduleDefinition(
        name=f"{name}_schedule",
        job_name=f"{name}_job",
        cron_schedule=cron,
        execution_fn=tick,
        description="Runs the experiment if a setting, a prompt file or a model has changed.",
    )
