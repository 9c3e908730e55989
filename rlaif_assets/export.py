"""A checkpoint as a folder that stands alone: the model, its card, its pairs and its report."""

import shutil
import tempfile
from pathlib import Path

from rlaif_assets import outputs
from rlaif_assets.model_card import model_card
from rlaif_assets.run import Run
from rlaif_assets.stages.pipeline import evaluations
from rlaif_assets.store import results
from rlaif_assets.store.results import Result
from rlaif_core import conclusions
from rlaif_core.digests import file_digest
from rlaif_core.errors import InputError, RlaifError


def export_model(run: Run, output: Path, *, adapter: bool, force: bool) -> list[str]:
    """Returns what the card says of the evaluation."""
    rounds = evaluations(run.settings.rounds)
    last, start = rounds[-1], run.models.policy
    checkpoint, model = run.result(last.checkpoint), run.model(last.checkpoint)
    inputs = [*run.experiment.sources(), *run.settings.data.values(), Path((start.base or start).name)]
    outputs.check_model_output(output, run.store.root, *inputs)
    if adapter and not model.base:
        raise InputError("The checkpoint is a whole model (train.lora_rank is 0), so it has no adapter to export.")
    evaluation = run.store.result(run.address(last))
    standing, objection = _standing(evaluation)
    if objection and not force:
        raise RlaifError(f"The checkpoint was not exported. {objection} --force exports it all the same.")

    with tempfile.TemporaryDirectory(dir=run.store.root) as scratch:
        draft, merging = results.new_draft(Path(scratch)), bool(model.base) and not adapter
        for name in checkpoint.manifest.files:
            if not (merging and name.startswith("adapter_")):
                outputs.copy_file(checkpoint.folder / name, draft / name)
        if merging:
            from rlaif_core.training.policy import save_merged

            save_merged(run.models.unchanged(model), draft)
        for pairs in (stage.pairs for stage in rounds):
            for name in pairs.files.values():
                outputs.copy_file(run.result(pairs).folder / name, draft / Path(pairs.label).parent / name)
        if evaluation:
            shutil.copyfile(evaluation.folder / last.files["report"], draft / last.files["report"])
        made = checkpoint.manifest
        card = model_card(start, run.settings.train, made.figures, made.provenance, standing, merged=merging)
        (draft / "README.md").write_text(card, encoding="utf-8")
        results.commit(Path(scratch), made, file_digest)
        outputs.copy_model(Path(scratch), output)
    return standing


def _standing(evaluation: Result | None) -> tuple[list[str], str | None]:
    """What the evaluation found, and the reason not to export, if there is one."""
    if evaluation is None:
        objection = "It has not been evaluated with these settings."
        return [objection], objection
    figures = evaluation.manifest.figures
    failed = [finding.message for finding in evaluation.manifest.findings.values() if not finding.passed]
    said = [conclusions.headline(figures), *conclusions.remarks(figures), *failed]
    return said, next(iter(failed), figures["caveat"])
