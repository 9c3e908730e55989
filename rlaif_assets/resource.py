"""The one Dagster resource: it opens a run's experiments, with the overrides of its run config."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import dagster as dg

from rlaif_assets.experiment import Experiment
from rlaif_assets.run import Run
from rlaif_assets.store.store import Store
from rlaif_core.errors import InputError

KEY = "rlaif"

OpenRun = Callable[[Experiment, Path], Run]


def _runs(fixed: Sequence[str]) -> dg.ResourceDefinition:
    @dg.resource(
        description="Overrides of the experiment's settings, for this run alone.",
        config_schema={
            "set": dg.Field([str], default_value=[], description="Each as key.path=value, such as train.beta=0.2")
        },
    )
    def runs(context: dg.InitResourceContext) -> Iterator[OpenRun]:
        overrides = context.resource_config["set"]
        with ExitStack() as stack:

            @cache
            def open_run(experiment: Experiment, store_folder: Path) -> Run:
                for override in overrides:
                    if override.partition("=")[0].strip() in fixed:
                        raise InputError(f"{override} cannot be set for one run. Change it in the experiment's file.")
                store = Store(store_folder)
                stack.enter_context(store.running(context.run.run_id))  # type: ignore[union-attr]
                close_killed_runs(context.instance, store)  # type: ignore[arg-type]
                return stack.enter_context(closing(Run(experiment, store, overrides)))

            yield open_run

    return runs


# A deployment builds its graph and schedules before any run is configured. A command builds them for its one run.
FOR_DEPLOYMENT, FOR_COMMAND = _runs(fixed=("rounds", "schedule")), _runs(fixed=())


def close_killed_runs(instance: dg.DagsterInstance, store: Store) -> None:
    """Dagster would show a killed run as started for ever, and count it against the run queue's limit."""
    for run_id in [run_id for run_id, alive in store.runs().items() if not alive]:
        run = instance.get_run_by_id(run_id)
        if run and not run.is_finished:
            instance.report_run_failed(run, "The run's process was killed. The next run goes on from its stored work.")
        store.forget_run(run_id)
