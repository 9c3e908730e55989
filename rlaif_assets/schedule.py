"""A schedule that runs an experiment only when something has changed."""

from pathlib import Path

import dagster as dg

from rlaif_assets.assets import CODE_VERSION_TAG, asset_key, identifier, inputs_tag
from rlaif_assets.experiment import Experiment
from rlaif_assets.resource import close_killed_runs
from rlaif_assets.run import FailedCheck, MissingResult, Run
from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.stages.stage import Stage
from rlaif_assets.store.store import Store
from rlaif_core.errors import InputError


def build_schedule(experiment: Experiment, cron: str, store_folder: Path) -> dg.ScheduleDefinition:
    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        reason = _reason_to_skip(context.instance, Run(experiment, Store(store_folder)))
        return dg.SkipReason(reason) if reason else dg.RunRequest()

    name = identifier(experiment.name)
    try:
        return dg.ScheduleDefinition(
            name=f"{name}_schedule",
            job_name=f"{name}_job",
            cron_schedule=cron,
            execution_fn=tick,
            description="Runs the experiment if a setting, a prompt file or a model has changed.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise InputError(f'schedule: {cron!r} is not a cron line. "0 3 * * *" is every night at 3:00 UTC.') from None


def _reason_to_skip(instance: dg.DagsterInstance, run: Run) -> str | None:
    stages = pipeline(run.settings.rounds)
    close_killed_runs(instance, run.store)
    if live := list(run.store.runs()):
        same = dg.RunsFilter(run_ids=live, tags=inputs_tag(run, stages))
        for working in instance.get_runs(same, limit=1):
            return f"Run {working.run_id[:8]} is still working on these same inputs."
    try:
        run.result(stages[-1])
    except FailedCheck as failure:
        return f"A run on these same inputs would fail as the last did. {failure}"
    except MissingResult:
        return None
    if all(_is_shown(instance, run, stage) for stage in stages):
        return "No setting, prompt file or model has changed since the last finished run."
    return None


def _is_shown(instance: dg.DagsterInstance, run: Run, stage: Stage) -> bool:
    """Whether the asset's latest materialization is this result, and not one of other settings."""
    event = instance.get_latest_materialization_event(asset_key(run.experiment, stage))
    tags = (event and event.asset_materialization and event.asset_materialization.tags) or {}
    versions = tags.get(CODE_VERSION_TAG), tags.get("dagster/data_version")
    return versions == (run.code_version(stage), run.result(stage).data_version)
