"""A trainer's state on disk, for resuming."""

import zipfile
from pathlib import Path

import torch

from rlaif_core.training.trainer import Trainer


def save(trainer: Trainer, path: Path) -> None:
    with path.open("wb") as file:
        try:
            torch.save(trainer.state(), file)
        except RuntimeError as error:  # torch's writer hides a full disk behind its own error
            raise OSError(f"cannot write {path}") from error


def restore(trainer: Trainer, path: Path) -> bool:
    """Whether there was a whole save, in the same precision, to go on from."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                return False
    except (FileNotFoundError, zipfile.BadZipFile):
        return False
    state = torch.load(path, map_location="cpu", weights_only=True)
    if state["precision"] != trainer.precision:
        return False
    trainer.restore(state)
    return True
