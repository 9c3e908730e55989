"""Atomic writes."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, draft_name: str | None = None) -> Iterator[Path]:
    """Yields a draft, which takes the place of `path` only once it is whole.

    A writer that holds a lock can give the draft a fixed name, so that a killed one leaves nothing to pile up.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(draft_name or f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move(draft: Path, path: Path) -> None:
    """The bytes reach the disk before the name does."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
