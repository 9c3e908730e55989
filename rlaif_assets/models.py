"""A run's models: pinned once, checked for their role, and wrapped so that their answers are stored.

The engines are imported only when an answer is missing, which keeps torch out of every other run.
"""

from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from rlaif_assets import clock
from rlaif_assets.shards import Stored
from rlaif_assets.store.rows import Rows
from rlaif_assets.store.store import Store
from rlaif_core.digests import digest
from rlaif_core.engines.pinning import PinnedModel, pin
from rlaif_core.errors import InputError
from rlaif_core.judges.templates import check_template, template_of
from rlaif_core.protocols import Case, Completion, Draw, Judge, Reply
from rlaif_core.settings import JudgeSettings, Settings
from rlaif_core.verdicts import Score, Verdict

if TYPE_CHECKING:
    from rlaif_core.engines.language_model import LanguageModel

# Raise one when a change to the code changes that engine's answers.
SAMPLER_VERSION = SCORER_VERSION = JUDGE_VERSION = 1


class Models:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self.pin = cache(partial(pin, hash_file=store.hash_file))
        self.row_files: set[str] = set()

    @property
    def policy(self) -> PinnedModel:
        pinned = self.pin(self._settings.policy.model, self._settings.policy.revision)
        if pinned.is_classifier or pinned.encoder_decoder:
            raise InputError(
                f"policy.model must be a causal language model, and {pinned.name} is a {pinned.architecture}."
            )
        return pinned

    def judge_model(self, judge: JudgeSettings) -> PinnedModel:
        check_template(judge)
        pinned = self.pin(str(judge.model), judge.revision)
        if pinned.is_classifier != (judge.mode == "classifier"):
            modes = "classifier" if pinned.is_classifier else "logprob, rubric or json"
            raise InputError(f"The judge {pinned.name} is a {pinned.architecture}. Set its mode to {modes}.")
        return pinned

    def unchanged(self, pinned: PinnedModel) -> PinnedModel:
        """A model may be loaded hours after it was pinned, and new weights must not answer under the old key."""
        for model in (pinned, pinned.base):
            if model and model.is_folder and pin(model.name, None, self._store.hash_file).revision != model.revision:
                raise InputError(f"The model in {model.name} changed during the run. Run again.")
        return pinned

    def policy_recipe(self, pinned: PinnedModel) -> dict[str, Any]:
        """What decides a policy's next-token probabilities."""
        return {
            "model": pinned.identity,
            "chat_template_kwargs": self._settings.policy.chat_template_kwargs,
            "dtype": self._settings.compute.dtype,
        }

    def sampler_recipe(self, pinned: PinnedModel) -> dict[str, Any]:
        sampling = self._settings.sampling.model_dump(exclude={"n_candidates"})
        return self.policy_recipe(pinned) | sampling | {"sampler_version": SAMPLER_VERSION}

    def judge_recipe(self, judge: JudgeSettings) -> dict[str, Any]:
        length = set() if judge.mode == "classifier" else {"max_tokens"}
        return {
            "model": self.judge_model(judge).identity,
            "template_hash": digest(template_of(judge)),
            "dtype": self._settings.compute.dtype,
            "judge_version": JUDGE_VERSION,
            **judge.model_dump(include={"mode", "principles", "chat_template_kwargs"} | length),
        }

    def policy_engines(
        self, pinned: PinnedModel, whose: str
    ) -> tuple[Stored[Draw, Completion], Stored[Reply, float | None]]:
        """A sampler and a scorer that share one loaded model, which goes when they do."""
        load = cache(partial(self._language_model, pinned))
        return (
            Stored(
                f"Sampling {whose}",
                self._rows("replies", self.sampler_recipe(pinned)),
                lambda: partial(load().sample, settings=self._settings.sampling),
                TypeAdapter(Completion),
                shard_size=128,
            ),
            Stored(
                "Scoring held-out pairs",
                self._rows("scores", self.policy_recipe(pinned) | {"scorer_version": SCORER_VERSION}),
                lambda: load().score,
                TypeAdapter(float | None),
                shard_size=16,
            ),
        )

    def judge(self, judge: JudgeSettings) -> Stored[Case, Verdict | Score]:
        def load() -> Judge:
            with clock.paused():
                from rlaif_core.engines.local_judge import load_judge

            return load_judge(self.unchanged(self.judge_model(judge)), judge, self._settings.compute)

        rows = self._rows("verdicts", self.judge_recipe(judge))
        return Stored(
            "Judging", rows, load, TypeAdapter(Verdict | Score), shard_size=64 if judge.mode == "json" else 12
        )

    def _language_model(self, pinned: PinnedModel) -> "LanguageModel":
        with clock.paused():
            from rlaif_core.engines.language_model import LanguageModel

        settings = self._settings
        return LanguageModel.load(self.unchanged(pinned), settings.compute, settings.policy.chat_template_kwargs)

    def _rows(self, kind: str, recipe: dict[str, Any]) -> Rows:
        rows = self._store.rows(f"{kind}-{digest(recipe)}")
        self.row_files.add(rows.path.name)
        return rows


def describe(pinned: PinnedModel, role: str = "model") -> dict[str, str]:
    """A model's provenance."""
    prefix = "" if role == "model" else f"{role}_"
    own = {role: pinned.name, f"{prefix}revision": pinned.revision}
    return own | (describe(pinned.base, f"{prefix}base") if pinned.base else {})
