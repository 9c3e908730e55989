"""Where experiments, history and data live."""

import os
from pathlib import Path

_DAGSTER_YAML = "telemetry:\n  enabled: false\nnux:\n  enabled: false\n"


def dagster_home() -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or "dagster_home").expanduser().resolve()


def prepared_dagster_home() -> Path:
    home = dagster_home()
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        (home / "dagster.yaml").write_text(_DAGSTER_YAML)
    return home


def store_folder() -> Path:
    return Path(os.environ.get("RLAIF_STORE") or dagster_home() / "store").expanduser().resolve()


def experiments_folder() -> Path:
    return Path(os.environ.get("RLAIF_EXPERIMENTS") or "experiments").expanduser().resolve()


def experiment_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
