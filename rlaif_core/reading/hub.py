"""A data set on the Hugging Face hub, named as hf:OWNER/NAME[/SUBSET][@REVISION][:SPLIT].

Its files are fetched into the hub's cache and read like any others, so the same shapes and limits hold.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any, Self

from yaml import YAMLError

from rlaif_core.errors import InputError
from rlaif_core.reading import folders, limits

FORM = "hf:OWNER/NAME[/SUBSET][@REVISION][:SPLIT]"
# A path folds the two slashes of hf://datasets/ into one.
_NAME = re.compile(r"hf:(?:/+datasets/|/*)([\w.-]+/[\w.-]+)(?:/([^@:]+))?(?:@([^@:]+))?(?::([\w.-]+))?")


def is_data_set(source: PurePath) -> bool:
    """Only by its prefix, so that a mistyped path never reaches the hub."""
    return source.as_posix().startswith("hf:")


@dataclass(frozen=True)
class DataSet:
    name: str
    repository: str
    subset: str | None  # one of its card's, or a folder or file in it
    commit: str
    split: str | None

    @classmethod
    def pinned(cls, source: PurePath) -> Self:
        """One request, or none when the hub is out of reach and the cache knows the revision."""
        from huggingface_hub import resolve_revision

        if not (parts := _NAME.fullmatch(name := source.as_posix())):
            raise InputError(f"{name} is not of the form {FORM}.")
        repository, subset, revision, split = parts.groups()
        with _asking(name):
            commit = resolve_revision(repository, repo_type="dataset", revision=revision).resolved
        return cls(name, repository, subset, commit, split)

    def download(self) -> dict[str, Path]:
        """The split's files, by the name that messages give them."""
        from huggingface_hub import get_cached_repo_tree, hf_hub_download, snapshot_download

        at: dict[str, Any] = {"repo_id": self.repository, "repo_type": "dataset", "revision": self.commit}
        with _asking(self.name):
            card = Path(str(snapshot_download(**at, allow_patterns="README.md")), "README.md")
            sizes = {file.path: file.size for file in get_cached_repo_tree(**at)}
            splits = self._splits(_subsets(card, self.name), list(sizes))
            split = self.split or (next(iter(splits)) if len(splits) == 1 else "train")
            if split not in splits:
                raise InputError(f"{self.name} has no split {split!r}. End the name with one of :{', :'.join(splits)}.")
            names = folders.data_files(splits[split], self.name)
            limits.check_size(self.name, sum(sizes[name] for name in names))
            return {f"{self.repository}/{name}": Path(hf_hub_download(**at, filename=name)) for name in names}

    def _splits(self, subsets: dict[str, dict[str, Any]], files: list[str]) -> dict[str, list[str]]:
        chosen = self.subset or _default(subsets, self.name)
        subset = subsets.get(chosen or "", {"data_dir": chosen})
        folder = subset.get("data_dir") or ""
        inside = {file: file.removeprefix(f"{folder}/") for file in files if PurePath(file).is_relative_to(folder)}
        if not inside:
            raise InputError(
                f"{self.name} has no subset or folder {chosen!r}. Subsets: {', '.join(subsets) or 'none'}."
            )
        if not subset.get("data_files"):
            return folders.by_split(folders.data_files(inside, self.name))
        splits: dict[str, list[str]] = {}
        for entry in _as_list(subset["data_files"]):
            split, paths = (entry["split"], entry["path"]) if isinstance(entry, dict) else ("train", entry)
            found = [file for file in inside if any(_matches(inside[file], path) for path in _as_list(paths))]
            splits.setdefault(str(split), []).extend(found)
        return splits


def _subsets(card: Path, name: str) -> dict[str, dict[str, Any]]:
    from huggingface_hub.repocard import metadata_load

    try:
        configs = ((metadata_load(card) if card.exists() else None) or {}).get("configs") or []
        return {str(config.get("config_name", "default")): config for config in configs}
    except (ValueError, YAMLError, AttributeError) as error:
        raise InputError(f"The card of {name} is not valid: {error}. Download its files, and name those.") from None


def _default(subsets: dict[str, dict[str, Any]], name: str) -> str | None:
    marked = [subset for subset, config in subsets.items() if config.get("default") or subset == "default"]
    if len(subsets) > 1 and not marked:
        raise InputError(f"{name} has the subsets {', '.join(subsets):.500}. Name one, as in {FORM}.")
    return next(iter(marked or subsets), None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matches(file: str, pattern: str) -> bool:
    """As in a shell: only ** reaches into folders."""
    pattern = pattern.removeprefix("./")
    if "**" in pattern:
        return fnmatchcase(file, pattern.replace("**/", "*"))
    return fnmatchcase(file, pattern) and file.count("/") == pattern.count("/")


@contextmanager
def _asking(name: str) -> Iterator[None]:
    from httpx2 import HTTPError
    from huggingface_hub import errors

    unknown = (errors.RevisionResolutionError, errors.CachedRepoTreeNotFoundError, errors.HFValidationError)
    try:
        yield
    except (OSError, HTTPError, *unknown) as error:
        raise InputError(
            f"The Hugging Face hub did not provide the data set {name} ({type(error).__name__}). "
            "Check the name and the connection; a gated or private one needs `hf auth login`."
        ) from None
