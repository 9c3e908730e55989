"""A class that the settings name as FILE.py:Class: the code that it is made of, and its loading."""

import ast
import inspect
import runpy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rlaif_core.digests import digest, file_digest
from rlaif_core.errors import InputError


def source_files(name: str) -> list[Path]:
    """The file of `FILE.py:Class`, and the modules and packages beside it that it imports. Nothing is run."""
    found = [file := Path(name.rpartition(":")[0])]
    for source in found:
        for module in _imports(source):
            beside = [file.with_name(f"{module}.py"), *sorted(file.with_name(module).rglob("*.py"))]
            found += [path for path in beside if path.is_file() and path not in found]
    return found


def _imports(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes(), file)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _run_as_script(files: Sequence[Path]) -> dict[str, Any]:
    """Its neighbours are read afresh, as another class's may have had the same names."""
    folder = files[0].parent
    neighbours = {file.relative_to(folder).parts[0].removesuffix(".py") for file in files[1:]} - {__package__}
    for module in [module for module in sys.modules if module.partition(".")[0] in neighbours]:
        del sys.modules[module]
    sys.path.insert(0, str(folder))
    try:
        return runpy.run_path(str(files[0]))
    finally:  # last, so that a file such as evaluate.py does not stand in for a library later on
        sys.path[:] = [*(place for place in sys.path if place != str(folder)), str(folder)]


@dataclass(frozen=True)
class PinnedClass:
    name: str  # FILE.py:Class
    revision: str  # the same for the same code, wherever it lies

    @classmethod
    def pin(cls, name: str) -> Self:
        return cls(name, digest(name.rpartition(":")[2], [file_digest(file) for file in source_files(name)]))

    def load(self) -> Any:
        """The class itself."""
        file, _, attribute = self.name.rpartition(":")
        if self != self.pin(self.name):
            raise InputError(f"{file} changed during the run. Run again.")
        if not inspect.isclass(found := _run_as_script(source_files(self.name)).get(attribute)):
            raise InputError(f"{file} has no class {attribute}.")
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise InputError(f"{attribute} is made without arguments, so it is {error}.") from None
        return found
