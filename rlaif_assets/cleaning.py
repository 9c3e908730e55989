"""Find and remove what no current experiment needs. Only files that the store wrote are ever listed."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlaif_assets import locations
from rlaif_assets.experiment import Experiment
from rlaif_assets.run import MissingResult, Run
from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.store.results import DRAFTS, MANIFEST, read_manifest
from rlaif_assets.store.store import Store
from rlaif_core.errors import InputError, RlaifError

_KEY = "[0-9a-f]{32}"


@dataclass(frozen=True)
class Unused:
    name: str
    files: tuple[Path, ...]
    size: int


def find_unused(store: Store, *, served: bool = False) -> list[Unused]:
    """A server's answers may have cost money, so they are listed only with `served`."""
    if any(store.runs().values()):
        raise RlaifError(f"A run is using the store {store.root}. Clean it when that has ended.")
    addresses, row_files = _needed(store)
    groups = {}
    for folder in sorted(store.root.glob("results/*/*/")):
        address = f"{folder.parent.name}/{folder.name}"
        if re.fullmatch(_KEY, folder.name) and address not in addresses:
            manifest = read_manifest(folder)
            own = [folder / name for name in (MANIFEST, *manifest.files)] if manifest else []
            groups[f"results/{address}"] = [*own, *(folder / DRAFTS).rglob("*")]
    for file in sorted(store.root.glob("rows/*.sqlite")):
        if (
            re.fullmatch(f"{'(served-)?' * served}(replies|scores|verdicts)-{_KEY}", file.stem)
            and file.name not in row_files
        ):
            groups[f"rows/{file.name}"] = [file, file.with_suffix(".sqlite-journal")]
    present = {name: tuple(file for file in files if file.is_file()) for name, files in groups.items()}
    return [Unused(name, files, sum(file.stat().st_size for file in files)) for name, files in present.items() if files]


def remove(store: Store, agreed: Iterable[Unused]) -> list[Unused]:
    """Remove what the user agreed to and is still unused. No run can start meanwhile."""
    with store.lock("the store"):
        removed = sorted(set(agreed) & set(find_unused(store, served=True)), key=lambda unused: unused.name)
        for file in (file for unused in removed for file in unused.files):
            file.unlink()
            with suppress(OSError):  # a folder goes only once it is empty
                for folder in file.parents[: len(file.relative_to(store.root).parts) - 2]:
                    folder.rmdir()
    return removed


def _needed(store: Store) -> tuple[set[str], set[str]]:
    """For each experiment file that still exists: its latest results, those of its settings now, and their sources."""
    uses: dict[Path, list[str]] = {file: [] for file in locations.experiment_files(locations.experiments_folder())}
    uses |= store.uses()
    waiting: list[str] = []
    row_files: set[str] = set()
    for file in filter(Path.exists, uses):
        try:
            run = Run(Experiment.from_file(file), store)
            waiting += [*uses[file], *_addresses(run)]
        except InputError as error:
            raise InputError(f"Cannot tell what {file} needs, so nothing was removed. {error}") from None
        row_files |= run.models.row_files
    addresses = set()
    while waiting:
        if (address := waiting.pop()) not in addresses:
            addresses.add(address)
            if manifest := read_manifest(store.folder(address)):
                waiting += manifest.inputs.values()
                row_files.update(manifest.row_files)
    return addresses, row_files


def _addresses(run: Run) -> Iterator[str]:
    """Opening an engine notes its rows in `run.models`, which covers those of an unfinished stage."""
    models, judges = run.models, (run.settings.training_judge, run.settings.evaluation_judge)
    local = [models.judge_model(judge) for judge in judges if judge.is_local]
    for judge in judges:
        models.judge(judge)
    if elsewhere := run.settings.policy.samples_elsewhere:
        models.sampler(None, "")
    stages = pipeline(until="resolved_pairs")
    with suppress(*[InputError] * elsewhere):  # such a policy need have no weights here, and then nothing trains
        local.append(models.policy)
        models.policy_engines(models.policy, "")
        stages = pipeline(run.settings.rounds)
    for model in local:  # it may be another experiment's checkpoint
        for folder in (Path(model.name), Path((model.base or model).name)):
            if folder.is_relative_to(run.store.folder("")):
                yield f"{folder.parent.name}/{folder.name}"
    with suppress(MissingResult):
        for stage in stages:
            yield run.address(stage)
            if stage.name == "dpo_checkpoint":
                models.policy_engines(run.model(stage), "")
