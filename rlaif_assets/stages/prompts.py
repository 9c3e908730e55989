from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlaif_assets.run import Run
from rlaif_assets.stages.stage import Built, Stage
from rlaif_core import schemas
from rlaif_core.errors import InputError
from rlaif_core.messages import as_messages
from rlaif_core.prompts import read_prompts, split_prompts
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.reading.sources import describe_missing, version_of


@dataclass(frozen=True, eq=False)
class Prompts(Stage):
    """The user's prompts, without repeats, split into training and held-out."""

    name = "prompts"
    schema = schemas.PROMPTS

    def recipe(self, run: Run) -> dict[str, Any]:
        settings = run.settings
        keys = {**dict(settings.prompts), "labelled_pairs": None, "max_heldout": settings.eval.max_prompts}
        return keys | {key: _version(run, key, source) for key, source in settings.data.items()}

    def build(self, run: Run, folder: Path) -> Built:
        settings, evaluation = run.settings.prompts, run.settings.eval
        labelled = []
        if evaluation.labelled_pairs:
            pairs = read_preferences(evaluation.labelled_pairs, settings.column).preferences
            pairs.to_parquet(folder / "labelled_pairs.parquet", index=False)
            labelled = [as_messages(prompt) for prompt in pairs["prompt"]]
        table, dropped = split_prompts(
            read_prompts(settings.path, settings),
            settings,
            heldout=read_prompts(settings.heldout, settings) if isinstance(settings.heldout, Path) else (),
            labelled=labelled,
            max_heldout=evaluation.max_prompts,
        )
        if self.recipe(run) != run.recipe(self):
            raise InputError("A prompt file changed while it was being read. Run again.")
        table.to_parquet(folder / "prompts.parquet", index=False)
        counts = {split: len(schemas.in_split(table, split)) for split in ("train", "heldout")}
        return Built(len(table), figures=counts | {"dropped": sum(dropped.values()), "dropped_by_reason": dropped})


def _version(run: Run, key: str, source: Path) -> dict[str, str]:
    setting = f"{'eval' if key == 'labelled_pairs' else 'prompts'}.{key}"
    if run.store.root.is_relative_to(source):
        raise InputError(f"{setting} names {source}, which holds the store. Name a file, or a folder of data alone.")
    try:
        return version_of(source, run.store.hash_file)
    except OSError as error:
        relative = " A path in an experiment is relative to its file." * bool(run.experiment.file)
        raise InputError(describe_missing(source, error, setting) + relative) from None
