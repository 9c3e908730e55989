"""Resolve a model's name to the exact weights that it means now, without loading them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from rlaif_core.digests import digest, file_digest
from rlaif_core.errors import InputError

# The adapter's is looked for first, because some trainers save the base's configuration beside it.
_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
_MODEL_SUFFIXES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}


@dataclass(frozen=True)
class PinnedModel:
    name: str  # on the hub, or an absolute folder
    revision: str  # a commit, or the hash of a folder's contents
    is_folder: bool
    architecture: str
    encoder_decoder: bool
    base: "PinnedModel | None" = None  # what an adapter sits on
    labels: tuple[str, ...] = ()  # a classifier's

    @property
    def identity(self) -> str:
        """The same for the same weights, wherever their folder lies."""
        return digest(None if self.is_folder else self.name, self.revision, self.base and self.base.identity)

    @property
    def hub_revision(self) -> str | None:
        return None if self.is_folder else self.revision

    @property
    def is_classifier(self) -> bool:
        return self.architecture.endswith("ForSequenceClassification")


def pin(name: str, revision: str | None = None, hash_file: Callable[[Path], str] = file_digest) -> PinnedModel:
    pinned, adapter = _pin_one(name, revision, hash_file)
    if adapter is None:
        return pinned
    remedy = f"Correct base_model_name_or_path in its {_ADAPTER_CONFIG}."
    if not adapter.get("base_model_name_or_path"):
        raise InputError(f"The adapter {name} names no base model. {remedy}")
    try:
        base, lower = _pin_one(adapter["base_model_name_or_path"], adapter.get("revision"), hash_file)
    except InputError as error:
        raise InputError(f"The adapter {name} needs its base model. {error} {remedy}") from None
    if lower is not None:
        raise InputError(f"The adapter {name} sits on another adapter. Merge {base.name} into its own base first.")
    if adapter.get("num_virtual_tokens"):
        raise InputError(f"The adapter {name} is a learned prompt, which is not supported. Use a LoRA adapter.")
    if adapter.get("task_type") == "SEQ_CLS" and not base.is_classifier:
        raise InputError(f"The adapter {name} adds a classifier to {base.name}. Merge the two, and name that folder.")
    return replace(
        pinned, architecture=base.architecture, encoder_decoder=base.encoder_decoder, base=base, labels=base.labels
    )


def _pin_one(
    name: str, revision: str | None, hash_file: Callable[[Path], str]
) -> tuple[PinnedModel, dict[str, Any] | None]:
    """One folder or repository, and its configuration if it is an adapter."""
    folder = Path(name)
    if is_folder := folder.is_dir():
        config_file = next((folder / file for file in (_ADAPTER_CONFIG, _CONFIG) if (folder / file).is_file()), None)
        if config_file is None:
            raise InputError(f"The folder {name} holds no model: it has neither {_CONFIG} nor {_ADAPTER_CONFIG}.")
        files = [*folder.iterdir(), *folder.glob("additional_chat_templates/*")]
        name = str(folder.resolve())
        revision = digest({f.name: hash_file(f) for f in files if f.suffix in _MODEL_SUFFIXES and f.is_file()})
    else:
        config_file = _hub_config(name, revision)
        revision = config_file.parent.name  # the cache keeps each snapshot under its commit

    config = _read_config(config_file)
    architecture = (config.get("architectures") or [""])[0]
    pinned = PinnedModel(name, revision, is_folder, architecture, config.get("is_encoder_decoder", False))
    if pinned.is_classifier:
        pinned = replace(pinned, labels=_labels(config))
    return pinned, config if config_file.name == _ADAPTER_CONFIG else None


def _labels(config: dict[str, Any]) -> tuple[str, ...]:
    """transformers leaves its default labels out of the file."""
    named = config.get("id2label") or {number: f"LABEL_{number}" for number in range(config.get("num_labels", 2))}
    return tuple(map(str, named.values()))


def _hub_config(name: str, revision: str | None) -> Path:
    try:
        try:
            return Path(hf_hub_download(name, _ADAPTER_CONFIG, revision=revision))
        except EntryNotFoundError:
            return Path(hf_hub_download(name, _CONFIG, revision=revision))
    except (OSError, EntryNotFoundError, HFValidationError) as error:
        at = f" at revision {revision}" if revision else ""
        raise InputError(
            f"Cannot find the model {name!r}{at}: it is not a folder, and the Hugging Face hub did not provide it "
            f"({type(error).__name__}). Check the name and the connection; a gated model needs `hf auth login`."
        ) from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a valid model configuration: {error}.") from None
