"""Copy results out of the store to where the user asked, without harming what is there."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from rlaif_assets.store.files import replacing
from rlaif_assets.store.results import MANIFEST, read_manifest
from rlaif_core.digests import file_digest
from rlaif_core.errors import InputError
from rlaif_core.preferences import export_paths
from rlaif_core.reading.pairs import is_unedited


def check_pairs_output(output: Path, *inputs: Path) -> None:
    if output.suffix != ".jsonl":
        raise InputError(f"--output must end in .jsonl, and {output} does not.")
    _check_outside(output, inputs)
    paths = export_paths(output)
    for path in (path for path in paths.values() if path.exists()):
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --output.")
        if path.is_dir() or not (is_unedited(path, paths["parquet"]) or path.stat().st_size == 0):
            raise InputError(
                f"{path} exists and is not an earlier export, or was edited. Move it, or choose another --output."
            )
    _check_writable(output.parent)


def check_model_output(output: Path, *inputs: Path) -> None:
    for path in inputs:
        if path.exists() and path.resolve().is_relative_to(output.resolve()):
            raise InputError(f"--output {output} holds the input {path}. Choose another folder.")
    _check_outside(output, (path for path in inputs if not _is_model(path)))
    earlier = read_manifest(output)
    if output.is_file() or (output.exists() and any(output.iterdir()) and not earlier):
        raise InputError(f"{output} exists and is not an earlier checkpoint. Choose a new or empty folder.")
    _check_replaceable(output, earlier.files if earlier else ())
    _check_writable(output)


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(source, draft)


def copy_model(source: Path, output: Path) -> None:
    """An earlier checkpoint's files go, so that an adapter and a whole model never mix. Other files stay."""
    earlier, manifest = read_manifest(output), read_manifest(source)
    assert manifest
    _check_replaceable(output, manifest.files)
    for name in earlier.files if earlier else ():
        if (output / name).resolve().is_relative_to(output.resolve()):
            (output / name).unlink(missing_ok=True)
    for name in (MANIFEST, *manifest.files):
        copy_file(source / name, output / name)


def _check_outside(output: Path, inputs: Iterable[Path]) -> None:
    """What is written into a folder of data may replace a part of it, and would be read as data the next time."""
    place = output.parent.resolve() / output.name
    for folder in (path.resolve() for path in inputs if path.is_dir()):
        if place.is_relative_to(folder) or output.resolve().is_relative_to(folder):
            raise InputError(f"--output {output} lies in {folder}, which is an input. Choose a place outside it.")


def _is_model(folder: Path) -> bool:
    return any(file.suffix in (".safetensors", ".bin") for file in folder.glob("*model*"))


def _check_replaceable(output: Path, names: Iterable[str]) -> None:
    """Only a file that is still as an earlier run wrote it may go."""
    written = earlier.files if (earlier := read_manifest(output)) else {}
    for name in names:
        if (file := output / name).exists() and file_digest(file) != written.get(name):
            raise InputError(f"{file} was added or edited, and would be lost. Move it, or choose another --output.")


def _check_writable(folder: Path) -> None:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --output.") from None
