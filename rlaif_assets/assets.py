"""A stage as a Dagster asset, with its checks."""

import inspect
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from rlaif_assets import resource
from rlaif_assets.experiment import Experiment
from rlaif_assets.metadata import column_schema, result_metadata
from rlaif_assets.progress import note
from rlaif_assets.run import Run
from rlaif_assets.stages.stage import Check, Stage
from rlaif_core.checks import Finding
from rlaif_core.digests import digest
from rlaif_core.errors import RlaifError, explained

CODE_VERSION_TAG = "dagster/code_version"


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def asset_key(experiment: Experiment, stage: Stage) -> dg.AssetKey:
    return dg.AssetKey([experiment.name, *stage.label.split("/")])


def inputs_tag(run: Run, stages: Sequence[Stage]) -> dict[str, str]:
    """Tells the schedule what a Dagster run is working on. One run may hold several experiments."""
    return {f"rlaif/{run.experiment.name}": digest([run.code_version(stage) for stage in stages])}


def build_asset(
    experiment: Experiment, stage: Stage, stages: Sequence[Stage], store: Path, code_version: str | None = None
) -> dg.AssetsDefinition:
    key = asset_key(experiment, stage)

    @dg.multi_asset(
        name=identifier("__".join(key.path)),
        specs=[
            dg.AssetSpec(
                key,
                deps=[asset_key(experiment, upstream) for upstream in stage.inputs],
                description=inspect.getdoc(stage),
                group_name=identifier(experiment.name),
                kinds={"pytorch" if stage.table else "parquet"},
                code_version=code_version,
                metadata={"dagster/column_schema": column_schema(stage)},
            )
        ],
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=key, description=check.description, blocking=check.blocking)
            for check in stage.checks
        ],
        required_resource_keys={resource.KEY},
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]:
        try:
            with explained():
                run = getattr(context.resources, resource.KEY)(experiment, store)
                # This pins every model and finds every file, so that a mistake shows before any long work.
                context.instance.add_run_tags(context.run.run_id, inputs_tag(run, stages))
                outcome = run.materialize(stage)
                if not stage.inputs:
                    for later in stages:
                        if asset_key(experiment, later) in context.job_def.asset_layer.selected_asset_keys:
                            later.preflight(run)
                metadata = result_metadata(run, stage, outcome)
        except RlaifError as error:
            raise dg.Failure(str(error), {"exit_status": error.exit_status}, allow_retries=False) from error

        findings = {check: outcome.result.manifest.findings[check.name] for check in stage.checks}
        for check, finding in findings.items():
            if outcome.computed and not (finding.passed or check.blocking):  # now, while there is work to be spared
                note(f"Warning: {finding.message}")
        yield dg.MaterializeResult(
            asset_key=key,
            metadata=metadata,
            data_version=dg.DataVersion(outcome.result.data_version),
            tags={CODE_VERSION_TAG: run.code_version(stage)},  # the settings used, not those at load time
        )
        # Dagster ends the step at a failed blocking check, so the others go first.
        for check in sorted(findings, key=lambda check: check.blocking and not findings[check].passed):
            yield _check_result(key, check, findings[check])

    return asset


def _check_result(key: dg.AssetKey, check: Check, finding: Finding) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=check.name,
        passed=finding.passed,
        severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        metadata={"message": dg.MetadataValue.text(finding.message)},
    )
