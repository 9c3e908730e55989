"""Dagster's record of runs, as the command opens it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import yaml
from filelock import FileLock
from sqlalchemy.exc import DatabaseError

from rlaif_assets import locations
from rlaif_assets.store.files import write_text
from rlaif_core.errors import InputError, RlaifError

_DAGSTER_YAML = "telemetry:\n  enabled: false\nnux:\n  enabled: false\n"
_OVERRIDES = {
    "telemetry": {"enabled": False},
    # Capturing the output would take the terminal away from the progress bars.
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
}


@contextmanager
def history() -> Iterator[dg.DagsterInstance]:
    home = locations.dagster_home()
    try:
        with FileLock(home / ".rlaif.lock"):  # two first runs would both create Dagster's tables
            if not (home / "dagster.yaml").exists():
                write_text(home / "dagster.yaml", _DAGSTER_YAML)
            try:
                instance = dg.DagsterInstance.local_temp(str(home), _OVERRIDES)
            except (dg.DagsterInvalidConfigError, yaml.YAMLError) as error:
                raise InputError(f"Correct or delete {home / 'dagster.yaml'}: {error}") from None
        with instance:
            yield instance
    except (DatabaseError, sqlite3.DatabaseError) as error:
        raise RlaifError(
            f"Cannot use Dagster's history in {home}: {getattr(error, 'orig', error)}. Check the disk's free space. "
            f"If the history is damaged, move {home / 'history'} away; the results in the store do not depend on it."
        ) from None
