"""An asset's result: a folder of files that counts only once its manifest is written and matches them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from rlaif_assets.store.files import move, write_text
from rlaif_core.checks import Finding
from rlaif_core.digests import digest

MANIFEST, DRAFTS = "MANIFEST", ".drafts"


class Manifest(BaseModel):
    files: dict[str, str] = {}  # each one's hash
    inputs: dict[str, str] = {}  # each upstream result, as "<asset>/<key>"
    row_files: list[str] = []
    rows: int
    figures: dict[str, Any]
    provenance: dict[str, Any]
    findings: dict[str, Finding]
    plots: dict[str, str] = {}


@dataclass(frozen=True)
class Result:
    folder: Path
    manifest: Manifest

    @property
    def data_version(self) -> str:
        return digest(self.manifest.files)

    @property
    def address(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    def table(self, name: str | None = None) -> pd.DataFrame:
        """One of its tables; by default the one named for the asset."""
        return pd.read_parquet(self.folder / f"{name or self.folder.parent.name}.parquet")


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def read_result(folder: Path, hash_file: Callable[[Path], str]) -> Result | None:
    """None if the result is missing, unfinished or damaged."""
    manifest = read_manifest(folder)
    if manifest is None:
        return None
    whole = all(
        (folder / name).is_file() and hash_file(folder / name) == value for name, value in manifest.files.items()
    )
    return Result(folder, manifest) if whole else None


def new_draft(folder: Path) -> Path:
    """An empty folder for the result's files. What a killed run saved beside it stays."""
    draft = folder / DRAFTS / "files"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    return draft


def commit(folder: Path, manifest: Manifest, hash_file: Callable[[Path], str]) -> Result:
    draft, files = folder / DRAFTS / "files", {}
    for file in sorted(path for path in draft.rglob("*") if path.is_file()):
        name = file.relative_to(draft).as_posix()
        (folder / name).parent.mkdir(exist_ok=True)
        move(file, folder / name)
        files[name] = hash_file(folder / name)
    manifest = manifest.model_copy(update={"files": files})
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))
    shutil.rmtree(folder / DRAFTS)
    return Result(folder, manifest)
