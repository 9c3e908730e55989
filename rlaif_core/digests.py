"""Hashes that stay the same across processes and machines."""

import hashlib
import json
from pathlib import Path

from pydantic_core import to_jsonable_python

LENGTH = 32


def digest(*values: object) -> str:
    """Hash plain data, dataclasses and settings by value."""
    text = json.dumps(values, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]


def derive_seed(*values: object) -> int:
    """A 30-bit seed: with a candidate's index added, it still fits a signed 32-bit integer."""
    return int(digest(*values), 16) % 2**30
