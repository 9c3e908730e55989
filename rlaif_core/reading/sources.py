"""What a user names as prompts or pairs: a file, a folder, or a data set on the hub."""

import stat
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar

from rlaif_core.digests import digest
from rlaif_core.errors import InputError
from rlaif_core.reading import folders, limits
from rlaif_core.reading.formats import read_rows, stem_of
from rlaif_core.reading.hub import DataSet, is_data_set
from rlaif_core.reading.rows import Row

Item = TypeVar("Item")


def version_of(source: Path, hash_file: Callable[[Path], str]) -> dict[str, str]:
    """What changes whenever the rows may have. It parses and downloads nothing."""
    if is_data_set(source):
        return {"name": source.as_posix(), "revision": DataSet.pinned(source).commit}
    hashes = {name: hash_file(file) for name, file in _local_files(source).items()}
    return {"name": source.name, "hash": digest(hashes) if source.is_dir() else hashes[source.name]}


def read_source(
    source: Path,
    read: Callable[[list[Row]], list[Item]],
    text: Callable[[Item], Hashable],
    *,
    column: str | None = None,
    apart: Path | None = None,
) -> dict[Path, list[Item]]:
    """What `read` makes of each file's rows. `apart` is named for another use, and is left out of a folder.

    Files whose names differ only in their format, such as an export's three, count once and must give the same `text`.
    """
    found: dict[Path, list[Item]] = {}
    firsts: dict[str, Path] = {}
    for name, file in _files(source, apart).items():
        items = read(read_rows(file, name, column))
        first = firsts.setdefault(stem_of(name), file)
        if list(map(text, found.setdefault(first, items))) != list(map(text, items)):
            raise InputError(f"{source} holds {first.name} and {file.name}, whose rows differ. Name the right one.")
        limits.check_count(str(source), sum(map(len, found.values())))
    return found


def describe_missing(source: Path, error: OSError, setting: str = "") -> str:
    named = f" ({setting})" if setting else ""
    hint = f" A Hugging Face data set is named hf:{'/'.join(source.parts[-2:])}."
    could_be_one = isinstance(error, FileNotFoundError) and not source.suffix and not source.parent.exists()
    return f"Cannot read {error.filename or source}{named}: {error.strerror}.{hint * could_be_one}"


def _files(source: Path, apart: Path | None) -> dict[str, Path]:
    if is_data_set(source):
        return DataSet.pinned(source).download()
    try:
        files = _local_files(source)
    except OSError as error:
        raise InputError(describe_missing(source, error)) from None
    if not source.is_dir():
        return files
    if apart and apart.is_relative_to(source):
        files = {name: file for name, file in files.items() if not file.is_relative_to(apart)} or files
    if len(splits := folders.by_split(files)) > 1:
        examples = " and ".join(names[0] for names in splits.values())
        raise InputError(f"{source} holds several splits, such as {examples}. Name one file, or a folder of one split.")
    return {f"{source.name}/{name}": file for name, file in files.items()}


def _local_files(source: Path) -> dict[str, Path]:
    files = {source.name: source}
    if source.is_dir():
        names = (file.relative_to(source).as_posix() for file in folders.walk(source))
        files = {name: source / name for name in folders.data_files(names, str(source))}
    for file in files.values():
        if not stat.S_ISREG(file.stat().st_mode):
            raise InputError(f"{file} is a pipe or a device. Save its rows in a file, and name that.")
    limits.check_size(str(source), sum(file.stat().st_size for file in files.values()))
    return files
