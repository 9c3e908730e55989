"""`rlaif pairs` and `rlaif dpo`: part of the pipeline, with the result copied to where the user asked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlaif_assets import locations, outputs
from rlaif_assets.experiment import Experiment
from rlaif_assets.launch import Report, launch
from rlaif_assets.run import Run
from rlaif_assets.stages.dpo_checkpoint import FileCheckpoint
from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.store.store import Store
from rlaif_core.preferences import export_paths


def write_pairs(values: Mapping[str, Any], output: Path, overrides: Sequence[str], *, dry_run: bool) -> Report:
    experiment = Experiment("rlaif_pairs", values=values)
    outputs.check_pairs_output(output, *experiment.load(overrides).data.values())
    report = launch(experiment, pipeline(until="resolved_pairs"), overrides, dry_run=dry_run)
    if not (report.error or dry_run):
        pairs = report.assets["resolved_pairs"]
        for kind, target in reversed(export_paths(output.absolute()).items()):  # the Parquet marks the export as ours
            outputs.copy_file(Path(pairs[kind]), target)
            pairs[kind] = str(target)
    return report


def train_on_file(base: str, pairs: Path, output: Path, overrides: Sequence[str], *, dry_run: bool) -> Report:
    experiment = Experiment("rlaif_dpo", values={"prompts": {"path": str(pairs)}, "policy": {"model": base}})
    run = Run(experiment, Store(locations.store_folder()), overrides)
    policy = run.models.policy
    outputs.check_model_output(output, run.settings.prompts.path, Path(policy.name), Path((policy.base or policy).name))
    report = launch(experiment, [FileCheckpoint()], overrides, dry_run=dry_run)
    if not (report.error or dry_run):
        checkpoint = report.assets["dpo_checkpoint"]
        outputs.copy_model(Path(checkpoint["path"]), output)
        checkpoint["path"] = str(output.absolute())
    return report
