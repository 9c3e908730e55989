"""Drive the trainer: show its progress, save it now and then, and go on from the last save."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from rlaif_assets import clock
from rlaif_assets.processes import in_processes
from rlaif_assets.progress import note, progress
from rlaif_assets.store.files import replacing
from rlaif_core import schemas
from rlaif_core.digests import digest
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.errors import RlaifError
from rlaif_core.settings import Settings

SAVE_SECONDS = 20
MAX_SAVING_SHARE = 0.1  # of the time; a large model is saved less often


def train(start: PinnedModel, preferences: pd.DataFrame, settings: Settings, folder: Path) -> dict[str, Any]:
    """Write the checkpoint into `folder`, and return its figures. The periodic save lies beside the folder."""
    with clock.paused():
        from rlaif_core.engines.devices import pick_device, release_memory
        from rlaif_core.training.team import team_size

    size, device = team_size(settings.compute, settings.train), pick_device(settings.compute)
    work = partial(_member, start, preferences, settings, folder, size)
    if settings.compute.workers > 1:
        note(f"Training processes: {size}, for {settings.train.prompts_per_step} prompts a step")
    if size > 1:
        release_memory(device)
        return in_processes(work, size)
    figures = work(0, None)
    release_memory(device)
    return figures


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # torch's class for a failing device, such as one with no room for the optimiser
        raise RlaifError(
            f"Training failed: {str(error).rstrip('.')}. If memory ran out, use LoRA or a smaller model. "
            "The next run goes on from the last save."
        ) from error


@_explaining_failure()
def _member(
    start: PinnedModel,
    preferences: pd.DataFrame,
    settings: Settings,
    folder: Path,
    size: int,
    rank: int,
    meeting: Path | None,
) -> dict[str, Any]:
    """Every member holds the same weights and optimiser, so the first alone reports and writes."""
    with clock.paused():
        from rlaif_core.training import saves
        from rlaif_core.training.groups import group_by_prompt
        from rlaif_core.training.policy import load_trainable
        from rlaif_core.training.team import Team
        from rlaif_core.training.trainer import Trainer

    team = Team.join(rank, size, meeting, settings.compute) if meeting else Team()
    policy = load_trainable(start, settings.policy, settings.train, settings.compute, settings.seed)
    engine, save = policy.engine, folder.with_name("trainer.pt")
    groups, skipped = group_by_prompt(preferences, lambda reply: engine.continuation(reply, settings.train.max_length))
    trainer = Trainer(policy, groups, settings.train, settings.seed, team)
    resumed = saves.restore(trainer, save)
    if rank:
        deque(chain(trainer.score_reference(), trainer.train()), 0)
        return {}
    if resumed:
        note(f"Training goes on after step {len(trainer.history)}")

    due = time.monotonic() + SAVE_SECONDS
    for label, work in (("Scoring the reference", trainer.score_reference()), ("Training", trainer.train())):
        with progress(label) as report:
            for done in work:
                report(done)
                if (now := time.monotonic()) >= due:
                    with replacing(save, "trainer.draft") as draft:
                        saves.save(trainer, draft)
                    due = now + max(SAVE_SECONDS, (time.monotonic() - now) / MAX_SAVING_SHARE)

    policy.save(folder)
    schemas.table(schemas.HISTORY, trainer.history).to_parquet(folder / "history.parquet", index=False)
    trained = preferences.iloc[sorted(pair.row for group in groups for pair in group.pairs)]
    # Another judge may rank the same pair the other way, so the id alone does not say what was learnt.
    trained = trained[["pair_id", "weight"]].assign(chosen_hash=trained["chosen"].map(digest))
    trained.to_parquet(folder / "trained_pairs.parquet", index=False)
    return {
        "first_loss": trainer.history[0]["loss"],
        "last_loss": trainer.history[-1]["loss"],
        "lora_rank": policy.lora_rank,
        "steps": len(trainer.history),
        "pairs": len(trained),
        "skipped": sum(skipped.values()),
        "skipped_by_reason": skipped,
    }
