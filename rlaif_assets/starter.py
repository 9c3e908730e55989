"""`rlaif init`: a project that runs as it is."""

from pathlib import Path

from rlaif_assets.outputs import copy_file
from rlaif_core.errors import InputError

FILES = (
    "workspace.yaml",
    "dagster_home/.gitignore",
    "dagster_home/dagster.yaml",
    "experiments/quickstart.yaml",
    "experiments/smoke.yaml",
    "experiments/prompts/support_heldout.jsonl",
    "experiments/prompts/support_train.jsonl",
    "experiments/prompts/support_tuning.jsonl",
)


def write_project(folder: Path) -> None:
    """A wheel carries the files (see pyproject.toml), and a checkout has them at its top. Nothing is replaced."""
    packaged = Path(__file__).with_name("starter_files")
    source = packaged if packaged.is_dir() else Path(__file__).parents[1]
    for name in FILES:
        target = folder / name
        if target.exists() or target.is_symlink():
            raise InputError(f"{target} exists already. Choose a new folder.")
        if blocking := [parent for parent in target.parents if parent.is_file()]:
            raise InputError(f"{blocking[0]} is a file, and a folder is needed there. Choose a new folder.")
    for name in FILES:
        copy_file(source / name, folder / name)
