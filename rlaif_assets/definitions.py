"""Dagster's entry point."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from rlaif_assets import locations, resource
from rlaif_assets.assets import build_asset, identifier
from rlaif_assets.experiment import Experiment
from rlaif_assets.progress import note
from rlaif_assets.run import Run
from rlaif_assets.schedule import build_schedule
from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.store.store import Store
from rlaif_core.errors import InputError, RlaifError, explained


def build_definitions(*experiments: str | Path, store: str | Path | None = None) -> dg.Definitions:
    """The assets, job and schedule of each experiment file, or of each one in a folder.

    The result can be merged into any deployment. `store` defaults to `RLAIF_STORE`.
    """
    folder = Path(store).resolve() if store else locations.store_folder()
    paths = map(Path, experiments)
    files = [file for path in paths for file in (locations.experiment_files(path) if path.is_dir() else [path])]
    named: dict[str, Experiment] = {}
    for experiment in map(Experiment.from_file, files):
        if (other := named.setdefault(identifier(experiment.name), experiment)) != experiment:
            raise InputError(f"{other.file} and {experiment.file} would have one name in Dagster. Rename one.")
    shared = dg.Definitions(resources={resource.KEY: resource.FOR_DEPLOYMENT})
    return dg.Definitions.merge(shared, *(_definitions(experiment, folder) for experiment in named.values()))


def _definitions(experiment: Experiment, store: Path) -> dg.Definitions:
    """A broken experiment keeps its place in the graph, and its runs fail with the cause."""
    stages, versions, schedules = pipeline(), {}, []
    causes: set[str] = set()
    with _noting(causes):
        run = Run(experiment, Store(store))
        stages = pipeline(run.settings.rounds)
        for stage in stages:
            with _noting(causes):
                versions[stage] = run.code_version(stage)
        if cron := run.settings.schedule:
            schedules.append(build_schedule(experiment, cron, store))
    for cause in causes:
        note(f"The experiment {experiment.name} is broken: {cause}")
    assets = [build_asset(experiment, stage, stages, store, versions.get(stage, "broken")) for stage in stages]
    job = dg.define_asset_job(f"{identifier(experiment.name)}_job", assets, executor_def=dg.in_process_executor)
    return dg.Definitions(assets=assets, jobs=[job], schedules=schedules)


@contextmanager
def _noting(causes: set[str]) -> Iterator[None]:
    try:
        with explained():
            yield
    except RlaifError as error:
        causes.add(str(error))


@dg.definitions
def defs() -> dg.Definitions:
    folder = locations.experiments_folder()
    experiments = build_definitions(*locations.experiment_files(folder))
    return dg.Definitions.merge(experiments, dg.Definitions(executor=dg.in_process_executor))
