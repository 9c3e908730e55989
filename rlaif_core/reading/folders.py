"""Which of the files in a folder or a data set hold data, and for which split."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from rlaif_core.errors import InputError
from rlaif_core.reading.formats import READERS, format_of

_HIDDEN = (".", "~$", "__")  # also Excel's lock files, and __MACOSX
_ABOUT = re.compile(
    r"(readme|licen[cs]e|changelog)([-_.].*)?\.txt|(config|state|dataset_(infos?|dict))\.json", re.IGNORECASE
)
_UNREADABLE = (".zip", ".tar", ".tgz", ".zst", ".bz2", ".xz", ".7z", ".arrow", ".feather", ".xlsb", ".numbers")
_SPLITS = {
    "train": "train|training",
    "validation": "validation|valid|val|dev",
    "test": "test|testing|eval|evaluation|held[-_ ]?out|holdout",
}


def walk(folder: Path) -> Iterator[Path]:
    """Unlike `rglob`, it follows links, and does not pass over a folder that it may not read."""
    for path in folder.iterdir():
        if not path.name.startswith(_HIDDEN):
            yield from walk(path) if path.is_dir() else [path]


def data_files(names: Iterable[str], source: str) -> list[str]:
    """`names` are relative, with forward slashes."""
    paths = [
        path
        for path in sorted(map(PurePosixPath, names))
        if not any(part.startswith(_HIDDEN) for part in path.parts) and not _ABOUT.fullmatch(path.name)
    ]
    if unreadable := [path for path in paths if format_of(path) in _UNREADABLE]:
        raise InputError(f"{source} holds {unreadable[0]}, which cannot be read. Unpack or convert it, or name a file.")
    if not (found := [str(path) for path in paths if format_of(path) in READERS]):
        raise InputError(f"{source} holds no {', '.join(READERS)} file.")
    return found


def by_split(names: Iterable[str]) -> dict[str, list[str]]:
    """By the last word in a file's path that names a split. A file without one is for training."""
    words = "|".join(f"(?P<{split}>{spellings})" for split, spellings in _SPLITS.items())
    splits: dict[str, list[str]] = {}
    for name in names:
        found = [word.lastgroup for word in re.finditer(f"(?<![a-z])(?:{words})(?![a-z])", name.lower())]
        splits.setdefault(str(found[-1]) if found else "train", []).append(name)
    return splits
