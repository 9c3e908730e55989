"""One run of an experiment: its settings, its models, and the result of each stage for them."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from rlaif_assets import clock, locations
from rlaif_assets.experiment import Experiment
from rlaif_assets.models import Models
from rlaif_assets.stages.stage import Stage
from rlaif_assets.store import results
from rlaif_assets.store.results import Manifest, Result
from rlaif_assets.store.store import Store
from rlaif_core.digests import digest
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.errors import RlaifError

_LIBRARIES = ("rlaif", "dagster", "torch", "transformers", "peft", "pandas")


class MissingResult(RlaifError):
    """A stage's input does not exist for the run's settings."""


class FailedCheck(MissingResult):
    """It exists, and must not be used."""


@dataclass(frozen=True)
class Outcome:
    result: Result
    computed: int
    reused: int
    seconds: float
    usage: dict[str, Any]  # of servers, in this run


class Run:
    def __init__(self, experiment: Experiment, store: Store, overrides: Sequence[str] = ()) -> None:
        self.experiment, self.store, self.overrides = experiment, store, list(overrides)
        self.settings = experiment.load(overrides)
        self.models = Models(self.settings, store)
        # Taken once, so that a file that changes in mid-run does not move the run's own results.
        self.recipe = cache(lambda stage: stage.recipe(self))
        self._results: dict[Stage, Result] = {}

    def code_version(self, stage: Stage) -> str:
        return digest(stage.name, stage.version, self.recipe(stage))

    def address(self, stage: Stage) -> str:
        return f"{stage.name}/{digest(self.code_version(stage), stage.input_versions(self))}"

    def result(self, stage: Stage) -> Result:
        """Looked up by content, never as "the latest", so that runs with other settings cannot mix in."""
        result = self._results.get(stage) or self.store.result(self.address(stage))
        if result is None:
            raise MissingResult(
                f"{stage.label} has no result for the current settings and files in {self.store.root}. "
                "Materialize it first: `rlaif run` on the experiment does that."
            )
        for check in stage.checks:
            if check.blocking and not (finding := result.manifest.findings[check.name]).passed:
                raise FailedCheck(f"{stage.label} failed its check {check.name}: {finding.message}")
        return self._results.setdefault(stage, result)

    def stored(self, stage: Stage) -> Result | None:
        """Whatever its checks found."""
        with suppress(MissingResult):
            return self.store.result(self.address(stage))
        return None

    def model(self, checkpoint: Stage | None) -> PinnedModel:
        """A checkpoint's model or, without one, the starting policy."""
        return self.models.pin(str(self.result(checkpoint).folder)) if checkpoint else self.models.policy

    def materialize(self, stage: Stage) -> Outcome:
        self.models.workers.check()
        address = self.address(stage)
        if self.experiment.file:
            self.store.note_use(self.experiment.file, stage.label.replace("/", "."), address)
        with self.store.lock(address):
            started, result = clock.now(), self.store.result(address)
            result, computed = (result, 0) if result and stage.is_settled(self, result) else self._build(stage, address)
        self._results[stage] = result
        return Outcome(result, computed, result.manifest.rows - computed, clock.now() - started, self.take_usage())

    def take_usage(self) -> dict[str, Any]:
        settings = self.settings
        served = settings.policy.endpoint or settings.judge.endpoint or settings.evaluation_judge.endpoint
        return self.models.servers.take_usage() if served else {}

    def close(self) -> None:
        self.models.workers.close()

    def _build(self, stage: Stage, address: str) -> tuple[Result, int]:
        folder = self.store.folder(address)
        self.models.row_files.clear()
        try:
            built = stage.build(self, results.new_draft(folder))
        finally:
            self.models.workers.free()
        libraries = {library: version(library) for library in _LIBRARIES}
        manifest = Manifest(
            inputs={upstream.label: self.result(upstream).address for upstream in stage.inputs},
            row_files=sorted(self.models.row_files),
            rows=built.computed + built.reused,
            figures=built.figures,
            provenance=built.provenance | {"settings": self.recipe(stage), "libraries": libraries},
            findings={check.name: finding for check, finding in built.findings.items()},
            plots=built.plots,
        )
        return results.commit(folder, manifest, self.store.hash_file), built.computed


@contextmanager
def opened(experiment: Experiment, overrides: Sequence[str]) -> Iterator[Run]:
    """An experiment's stored results, for a command outside Dagster. `rlaif clean` leaves the store alone meanwhile."""
    store = Store(locations.store_folder())
    with store.running(uuid.uuid4().hex), closing(Run(experiment, store, overrides)) as run:
        yield run
