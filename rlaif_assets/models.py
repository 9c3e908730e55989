"""A run's models: pinned once, checked for their role, and wrapped so that their answers are stored."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter

from rlaif_assets.cluster.workers import Workers
from rlaif_assets.loaders import Loaders, unchanged
from rlaif_assets.servers import Served, Servers, served_identity, served_recipe
from rlaif_assets.shards import Load, Spread, Stored, in_turn
from rlaif_assets.store.rows import Rows
from rlaif_assets.store.store import Store
from rlaif_core.class_files import PinnedClass
from rlaif_core.cost import calls_per_case
from rlaif_core.custom import as_judge, as_sampler, check_judge
from rlaif_core.digests import digest
from rlaif_core.engines.pinning import PinnedModel, pin
from rlaif_core.engines.roles import fit_to_judge, fit_to_sample
from rlaif_core.errors import RlaifError
from rlaif_core.judges.templates import check_template, template_of
from rlaif_core.protocols import CandidateSampler, Case, Completion, Draw, Reply
from rlaif_core.settings import JudgeSettings, Settings
from rlaif_core.verdicts import Score, Verdict

# Raise one when a change to the code changes that engine's answers.
SAMPLER_VERSION = SCORER_VERSION = JUDGE_VERSION = 1


class Models:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self.pin, self._pin_class = cache(partial(pin, hash_file=store.hash_file)), cache(PinnedClass.pin)
        self._load_class = cache(lambda name: self._pin_class(name).load())
        self.row_files: set[str] = set()
        self.servers, self.workers = Servers(), Workers(settings.compute)
        on_ray = bool(settings.compute.ray)
        self._loaders = Loaders(settings.compute) if on_ray else Loaders(settings.compute, store.hash_file, kept={})
        self._spread: Spread[Any, Any] = self.workers.spread if on_ray else in_turn
        self._calls: Counter[str] = Counter()

    @property
    def policy(self) -> PinnedModel:
        return fit_to_sample(self.pin(self._settings.policy.model, self._settings.policy.revision))

    def judge_model(self, judge: JudgeSettings) -> PinnedModel:
        return fit_to_judge(self.pin(str(judge.model), judge.revision), judge)

    def check(self, judge: JudgeSettings) -> None:
        """Raise what a judge's recipe cannot show to be wrong."""
        self.servers.check(judge)
        if judge.is_class:
            check_judge(self._load_class(judge.model))

    def unchanged(self, pinned: PinnedModel) -> PinnedModel:
        return unchanged(pinned, self._store.hash_file)

    def policy_recipe(self, pinned: PinnedModel) -> dict[str, Any]:
        """What decides a policy's next-token probabilities."""
        return {
            "model": pinned.identity,
            "chat_template_kwargs": self._settings.policy.chat_template_kwargs,
            "dtype": self._settings.compute.dtype,
        }

    def sampler_recipe(self, pinned: PinnedModel | None) -> dict[str, Any]:
        """Without a model, that of the policy's server or sampler class."""
        if not pinned and (name := self._settings.policy.sampler):
            return {"model": self._pin_class(name).revision}
        model = self.policy_recipe(pinned) if pinned else served_recipe(self._settings.policy)
        return (
            model | self._settings.sampling.model_dump(exclude={"n_candidates"}) | {"sampler_version": SAMPLER_VERSION}
        )

    def judge_recipe(self, judge: JudgeSettings) -> dict[str, Any]:
        if judge.is_class:
            code = self._pin_class(str(judge.model)).revision
            return {"model": code, "revision": judge.revision, "mode": judge.how, "template_hash": None}
        check_template(judge)
        if judge.endpoint:
            model = served_recipe(judge) | {"context": judge.context}
        else:
            model = {"model": self.judge_model(judge).identity, "dtype": self._settings.compute.dtype}
        length = set() if judge.mode == "classifier" else {"max_tokens"}
        asked = judge.model_dump(include={"mode", "principles", "chat_template_kwargs"} | length)
        return model | asked | {"template_hash": digest(template_of(judge)), "judge_version": JUDGE_VERSION}

    def describe_judge(self, judge: JudgeSettings, role: str = "model") -> dict[str, Any]:
        if judge.is_class:
            return describe(self._pin_class(str(judge.model)), role)
        return describe(judge if judge.endpoint else self.judge_model(judge), role)

    def describe_sampler(self, pinned: PinnedModel | None) -> dict[str, Any]:
        policy = self._settings.policy
        return describe(pinned or (self._pin_class(policy.sampler) if policy.sampler else policy))

    def sampler(self, pinned: PinnedModel | None, whose: str) -> Stored[Draw, Completion]:
        """Without a model, the policy's server or sampler class."""
        if pinned:
            return self.policy_engines(pinned, whose)[0]
        policy, sampling = self._settings.policy, self._settings.sampling

        def load() -> CandidateSampler:
            if policy.sampler:
                return as_sampler(self._load_class(policy.sampler)())
            return self.servers.sampler(policy, sampling)

        return Stored(
            f"Sampling {whose}",
            self._rows("served-replies", self.sampler_recipe(None)),
            load,
            TypeAdapter(Completion),
            shard_size=None,
            lasting=lambda reply: reply.finish_reason != "prompt_too_long",  # the server's context may be raised
        )

    def policy_engines(
        self, pinned: PinnedModel, whose: str
    ) -> tuple[Stored[Draw, Completion], Stored[Reply, float | None]]:
        """A sampler and a scorer that share one loaded model."""
        settings = self._settings
        load: Load[Any, Any] = partial(
            self._loaders.policy, pinned, settings.policy.chat_template_kwargs, settings.sampling
        )
        if not settings.compute.ray:  # a worker keeps its own
            load = cache(load)
        return (
            Stored(
                f"Sampling {whose}",
                self._rows("replies", self.sampler_recipe(pinned)),
                load,
                TypeAdapter(Completion),
                shard_size=128,
                spread=self._spread,
            ),
            Stored(
                "Scoring held-out pairs",
                self._rows("scores", self.policy_recipe(pinned) | {"scorer_version": SCORER_VERSION}),
                load,
                TypeAdapter(float | None),
                shard_size=16,
                spread=self._spread,
            ),
        )

    def judge(self, judge: JudgeSettings) -> Stored[Case, Verdict | Score]:
        def approve(cases: Sequence[Case]) -> None:
            self._calls[rows.path.name] += len(cases) * calls_per_case(judge)
            if judge.max_calls is not None and (calls := self._calls[rows.path.name]) > judge.max_calls:
                raise RlaifError(
                    f"Judging would bring this run to {calls} calls to {judge.model}, and its max_calls is "
                    f"{judge.max_calls}, so it did not start. Raise max_calls, or use fewer prompts or candidates."
                )

        rows = self._rows("verdicts" if judge.is_local else "served-verdicts", self.judge_recipe(judge))
        codec: TypeAdapter[Verdict | Score] = TypeAdapter(Verdict | Score)
        if judge.is_class:  # it may call a paid service, so it is stored as a server is
            return Stored("Judging", rows, lambda: as_judge(self._load_class(judge.model)()), codec, None, approve)
        if judge.endpoint:
            return Stored("Judging", rows, partial(self.servers.judge, judge), codec, None, approve)
        load = partial(self._loaders.judge, self.judge_model(judge), judge)
        size = 64 if judge.mode == "json" else 24 if judge.pointwise else 12
        return Stored("Judging", rows, load, codec, size, approve, spread=self._spread)

    def _rows(self, kind: str, recipe: dict[str, Any]) -> Rows:
        rows = self._store.rows(f"{kind}-{digest(recipe)}")
        self.row_files.add(rows.path.name)
        return rows


def describe(model: PinnedModel | PinnedClass | Served, role: str = "model") -> dict[str, Any]:
    """A model's provenance."""
    prefix = "" if role == "model" else f"{role}_"
    if not isinstance(model, PinnedModel | PinnedClass):
        return {role if key == "model" else prefix + key: value for key, value in served_identity(model).items()}
    own = {role: model.name, f"{prefix}revision": model.revision}
    return own | (describe(model.base, f"{prefix}base") if isinstance(model, PinnedModel) and model.base else {})
