"""Materialize an experiment's assets in this process, with the history that Dagster's UI shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from rlaif_assets import locations, resource
from rlaif_assets.assets import build_asset
from rlaif_assets.experiment import Experiment
from rlaif_assets.history import history
from rlaif_assets.planning import plan_run
from rlaif_assets.progress import note
from rlaif_assets.run import opened
from rlaif_assets.schedule import build_schedule
from rlaif_assets.servers import COUNTS
from rlaif_assets.stages.stage import Stage


@dataclass
class Report:
    assets: dict[str, dict[str, Any]] = field(default_factory=dict)
    checks: list[dict[str, Any]] = field(default_factory=list)
    usage: Counter[str] = field(default_factory=Counter)  # of servers, over all the rounds
    error: str | None = None
    exit_status: int = 0
    planned: bool = False  # the assets hold what a run would do


def launch(
    experiment: Experiment, stages: Sequence[Stage], overrides: Sequence[str] = (), *, dry_run: bool = False
) -> Report:
    store = locations.store_folder()
    if not store.exists():
        note(f"Starting a new store in {store}. To reuse earlier work, run from the same folder or set DAGSTER_HOME.")
    if cron := experiment.load(overrides).schedule:  # bad settings leave no run behind
        build_schedule(experiment, cron, store)
    if dry_run:
        with opened(experiment, overrides) as run:
            return Report(plan_run(run, stages), planned=True)
    assets = [build_asset(experiment, stage, stages, store) for stage in stages]
    with history() as instance:
        result = dg.materialize(
            assets,
            instance=instance,
            resources={resource.KEY: resource.FOR_COMMAND},
            run_config={
                "resources": {resource.KEY: {"config": {"set": list(overrides)}}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            raise_on_error=False,
        )
    return _report(result)


def _report(result: dg.ExecuteInProcessResult) -> Report:
    report = Report()
    for event in result.get_asset_materialization_events():
        made = event.materialization
        values = {
            key: _plain(value) for key, value in made.metadata.items() if not key.startswith(("dagster/", "plots/"))
        }
        report.usage.update({name: values[name] for name in COUNTS if name in values})
        if made.asset_key.path[-1] == "candidates":  # a round begins, and only the last is reported
            report.assets = {"prompts": report.assets["prompts"]}
        report.assets[made.asset_key.path[-1]] = values
    report.checks = [
        {
            "asset": "/".join(check.asset_key.path[1:]),
            "name": check.check_name,
            "passed": check.passed,
            "blocking": check.severity == dg.AssetCheckSeverity.ERROR,
            "message": check.metadata["message"].value,
        }
        for check in result.get_asset_check_evaluations()
    ]
    if not result.success:
        report.error, report.exit_status = _failure(result, report)
    return report


def _failure(result: dg.ExecuteInProcessResult, report: Report) -> tuple[str, int]:
    for check in report.checks:
        if check["blocking"] and not check["passed"]:
            return f"The check {check['name']} on {check['asset']} failed. {check['message']}", 1
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if explained := data.user_failure_data:
            return str(explained.description), _plain(explained.metadata["exit_status"])
        if data.error and data.error.cls_name not in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
            return (data.error.cause or data.error).to_string(), 1
    raise KeyboardInterrupt


def _plain(value: dg.MetadataValue[Any]) -> Any:
    return [dict(record.data) for record in value.records] if isinstance(value, dg.TableMetadataValue) else value.value
