"""Where experiments, history and data live."""

import os
from pathlib import Path


def dagster_home() -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or "dagster_home").expanduser().resolve()


def store_folder() -> Path:
    return Path(os.environ.get("RLAIF_STORE") or dagster_home() / "store").expanduser().resolve()


def experiments_folder() -> Path:
    return Path(os.environ.get("RLAIF_EXPERIMENTS") or "experiments").expanduser().resolve()


def experiment_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
