"""Load a local model as an engine, in this process or in a worker.

The engines are imported only here and when called, which keeps torch out of a run that lacks no answer.
"""

import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlaif_assets import clock
from rlaif_assets.shards import Engine
from rlaif_core.digests import file_digest
from rlaif_core.engines.pinning import PinnedModel, pin
from rlaif_core.errors import InputError
from rlaif_core.protocols import Draw, Judge
from rlaif_core.settings import ComputeSettings, JudgeSettings, SamplingSettings


@dataclass(frozen=True)
class Loaders:
    """With the defaults it holds no store and no model, so it can be sent to a worker."""

    compute: ComputeSettings
    hash_file: Callable[[Path], str] = file_digest
    kept: dict[str, Any] | None = None

    def policy(
        self, pinned: PinnedModel, template_kwargs: Mapping[str, object], sampling: SamplingSettings
    ) -> Engine[Any, Any]:
        """Samples a shard of draws, and scores a shard of replies."""
        with clock.paused():
            from rlaif_core.engines.language_model import LanguageModel

        model = LanguageModel.load(self._seen(pinned), self.compute, template_kwargs, self.kept)

        def answer(shard: Sequence[Any]) -> Iterable[Any]:
            return model.sample(shard, settings=sampling) if isinstance(shard[0], Draw) else model.score(shard)

        return answer

    def judge(self, pinned: PinnedModel, settings: JudgeSettings) -> Judge:
        with clock.paused():
            from rlaif_core.engines.local_judge import load_judge

        return load_judge(self._seen(pinned), settings, self.compute, self.kept)

    def _seen(self, pinned: PinnedModel) -> PinnedModel:
        if not self.compute.ray:
            return unchanged(pinned, self.hash_file)
        if folder := _other_folder(pinned, self.hash_file):
            raise InputError(
                f"A worker on {socket.gethostname()} cannot see the model in {folder} as it was when the run began. "
                "Put model folders and the store (RLAIF_STORE) on a file system that every node mounts at the same "
                "path, and run again."
            )
        return pinned


def unchanged(pinned: PinnedModel, hash_file: Callable[[Path], str]) -> PinnedModel:
    """A model may be loaded hours after it was pinned, and new weights must not answer under the old key."""
    if folder := _other_folder(pinned, hash_file):
        raise InputError(f"The model in {folder} changed during the run. Run again.")
    return pinned


def _other_folder(pinned: PinnedModel, hash_file: Callable[[Path], str]) -> str | None:
    """The model's folder or its base's, if that is missing or holds something else."""
    for model in (pinned, pinned.base):
        if model and model.is_folder:
            try:
                if pin(model.name, None, hash_file).revision != model.revision:
                    return model.name
            except InputError:
                return model.name
    return None
