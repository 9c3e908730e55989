"""An experiment: settings with a name, read from a YAML file or given by a command."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from rlaif_core.class_files import source_files
from rlaif_core.errors import InputError
from rlaif_core.reading.hub import is_data_set
from rlaif_core.settings import Settings, names_a_class

_FILES = ("prompts.path", "prompts.heldout", "eval.labelled_pairs")
_MODELS = ("policy.model", "policy.sampler", "judge.model", "eval.judge.model")
_TEMPLATES = ("judge.template", "eval.judge.template")


@dataclass(frozen=True)
class Experiment:
    name: str
    file: Path | None = None
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the settings, where there is no file

    @classmethod
    def from_file(cls, file: Path) -> Self:
        return cls(re.sub(r"[^A-Za-z0-9_.-]", "_", file.stem), file.absolute())

    def load(self, overrides: Sequence[str] = ()) -> Settings:
        """Read the settings afresh. Each override is `key.path=value`, with a YAML value."""
        values = _read(self.file) if self.file else copy.deepcopy(dict(self.values))
        for override in overrides:
            key, equals, value = override.partition("=")
            if not equals:
                raise InputError(f"The override {override!r} is not of the form key.path=value.")
            _put(values, key.strip(), _parse(value, f"The value of {key}"))
        _anchor(values, self.file.parent if self.file else Path.cwd())
        try:
            return Settings.parse(values)
        except InputError as error:
            raise InputError(f"{self.file.name}: {error}." if self.file else f"{error}.") from None

    def sources(self) -> list[Path]:
        """The files and folders that the experiment is made from."""
        if not self.file:
            return []
        values = _read(self.file)
        named = (_get(values, key) for key in (*_FILES, *_MODELS, *_TEMPLATES))
        paths = (_home_expanded(name) for name in named if isinstance(name, str) and name and "{" not in name)
        found = [self.file]
        for path in (self.file.parent / path for path in paths):
            found += source_files(str(path)) if names_a_class(str(path)) else [path]
        return found


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would let a repeated key replace the first without a word."""
        keys = [key.value for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            if key.value in keys[:number]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, what: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{what} is not valid YAML{place}: {getattr(error, 'problem', error)}.") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        values = _parse(file.read_bytes(), file.name)
    except OSError as error:
        raise InputError(f"Cannot read the experiment {file}: {error.strerror}.") from None
    if not isinstance(values, dict):
        raise InputError(f"{file.name} holds no settings. It needs at least prompts.path and policy.model.")
    return values


def _get(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part) if isinstance(values, dict) else None
    return values


def _put(values: dict[str, Any], key: str, value: object) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if not isinstance(values.get(section) or {}, dict):
            raise InputError(f"Cannot set {key}: {section} is not a section.")
        values[section] = dict(values.get(section) or {})  # a copy, as a YAML alias may share it
        values = values[section]
    values[last] = value


def _anchor(values: dict[str, Any], folder: Path) -> None:
    """Make paths absolute, and read a template that is given as a file."""
    for key in (*_FILES, *_MODELS, *_TEMPLATES):
        name = _get(values, key)
        if not isinstance(name, str) or not name or (key in _TEMPLATES and "{" in name):
            continue
        named = folder / _home_expanded(name)
        path = named.resolve()
        if key in _TEMPLATES:
            _put(values, key, _template(path, key))
        elif key in _FILES:
            if not is_data_set(Path(name)):  # a link keeps its own name, as its target may have no suffix
                _put(values, key, str(named.parent.resolve() / named.name if path.is_file() else path))
        elif path.is_dir() or names_a_class(name):
            _put(values, key, str(path))


def _home_expanded(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on "~typo"; this leaves a missing file)


def _template(path: Path, key: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{key} has no {{placeholder}}, and is not a readable UTF-8 file either: {error}.") from None
