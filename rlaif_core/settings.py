"""An experiment's settings. docs/settings.md explains each key."""

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from rlaif_core.errors import InputError
from rlaif_core.figures import FIGURES

Mode = Literal["json", "logprob", "rubric", "classifier"]
Name = Annotated[str, Field(min_length=1)]


def names_a_class(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r".+\.py:\w+", name))


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if values is None:  # a heading with nothing under it
            return {}
        if isinstance(values, Mapping):
            for key, value in values.items():
                if key not in cls.model_fields:
                    nearest = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1, cutoff=0)[0]
                    raise ValueError(
                        f"unknown key {key!r}; did you mean {nearest!r}? The keys are {', '.join(cls.model_fields)}"
                    )
                if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:  # it would pass for 0 or 1
                    raise ValueError(f"{key} is not a switch, so it cannot be {str(value).lower()}")
        return values


class PromptSettings(Section):
    path: Path
    column: str | None = None
    reference: str | None = None
    system: str | None = None
    heldout: float | Path = 0.2
    limit: int | None = Field(None, ge=1)

    @field_validator("heldout", mode="wrap")
    @classmethod
    def _share_or_file(cls, value: object, convert: ValidatorFunctionWrapHandler) -> object:
        with suppress(ValidationError):
            heldout = convert(value)
            if isinstance(heldout, Path) or 0 <= heldout < 1:
                return heldout
        raise ValueError(f"must be a share from 0 to below 1, or a file, not {value!r}")


def _base_url(url: str) -> str:
    """The message leaves the URL out, since a refused one may hold a secret."""
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?(/[^\s?#]*)?", url) or urlsplit(url).port == 0:
        raise ValueError("must be a base URL such as http://127.0.0.1:8000/v1, with no password and no query")
    return url.rstrip("/")


def _variable(name: object) -> object:
    """The message leaves the value out, since it may be a key. Some keys differ from a name only by their case."""
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"[A-Z_][A-Z0-9_]*", name)):
        raise ValueError("must be a variable's name in capitals, such as JUDGE_KEY, and never the key itself")
    return name


class ServerSettings(Section):
    """How to reach a model behind an OpenAI-compatible server."""

    endpoint: Annotated[str, AfterValidator(_base_url)] | None = None
    api_key_env: Annotated[str | None, BeforeValidator(_variable)] = None
    served_name: Name | None = None
    timeout: float = Field(120.0, gt=0, le=86_400)
    retries: int = Field(5, ge=0, le=100)
    concurrency: int = Field(16, ge=1, le=1000)
    extra_body: dict[str, JsonValue] = {}


class PolicySettings(ServerSettings):
    model: Name
    revision: str | None = None
    chat_template_kwargs: dict[str, JsonValue] = {}
    sampler: Name | None = None

    @model_validator(mode="after")
    def _one_sampler(self) -> Self:
        if names_a_class(self.model):
            raise ValueError("model must name the weights to train. A class that samples goes in policy.sampler")
        if self.sampler and (self.endpoint or not names_a_class(self.sampler)):
            raise ValueError("sampler must be of the form FILE.py:Class, and cannot go with an endpoint")
        return self

    @property
    def samples_elsewhere(self) -> bool:
        """Whether a server or the user's class writes the first round's candidates."""
        return bool(self.endpoint or self.sampler)


class SamplingSettings(Section):
    n_candidates: int = Field(4, ge=2)
    temperature: float = Field(0.8, ge=0)
    top_k: Annotated[int, BeforeValidator(lambda k: 0 if k is None else k)] = Field(50, ge=0)
    top_p: float = Field(0.95, gt=0, le=1)
    max_new_tokens: int = Field(256, ge=1)


class Principle(Section):
    text: Name
    want: bool = True
    weight: float = Field(1.0, gt=0)


def _principle(value: object) -> object:
    return {"text": value} if isinstance(value, str) else value


class JudgeSettings(ServerSettings):
    model: Name | None = None
    revision: str | None = None
    mode: Mode = "logprob"  # for a served judge, `Settings` makes the default json
    principles: list[Annotated[Principle, BeforeValidator(_principle)]] = []
    template: str | None = None
    max_tokens: int = Field(256, ge=1)
    context: int | None = Field(None, ge=1)  # for a server that cuts an overlong prompt without a word
    max_calls: int | None = Field(None, ge=0)
    chat_template_kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _null_mode_is_unset(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("mode") is None:
            return {key: value for key, value in values.items() if key != "mode"}
        return values

    @model_validator(mode="after")
    def _a_class_decides_for_itself(self) -> Self:
        given = self.model_dump(exclude_defaults=True, exclude={"model", "revision", "max_calls"})
        if self.is_class and given:
            raise ValueError(f"a judge that is a class takes no {' or '.join(given)}")
        return self

    @property
    def is_class(self) -> bool:
        return names_a_class(self.model)

    @property
    def is_local(self) -> bool:
        """Whether rlaif loads its weights."""
        return not (self.endpoint or self.is_class)

    @property
    def how(self) -> str:
        """The mode, as provenance gives it."""
        return "class" if self.is_class else self.mode

    @property
    def pointwise(self) -> bool:
        return self.mode in ("rubric", "classifier")


class PairSettings(Section):
    agreement_margin: float = Field(0.1, ge=0, le=1)
    discard_disagreements: bool = False
    max_per_prompt: int | None = Field(None, ge=1)
    max_pairs: int | None = Field(None, ge=1)


class TrainSettings(Section):
    beta: float = Field(0.1, gt=0)
    learning_rate: float | None = Field(None, ge=0)
    epochs: int = Field(1, ge=1)
    lora_rank: int = Field(16, ge=0)
    prompts_per_step: int = Field(4, ge=1)
    max_length: int | None = Field(None, ge=2)

    @property
    def rate(self) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return 1e-4 if self.lora_rank else 5e-6


class Bounds(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs a min, a max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("its min is above its max")
        return self


def _figure(name: str) -> str:
    if name not in FIGURES:
        raise ValueError(f"unknown figure; did you mean {difflib.get_close_matches(name, FIGURES, 1, 0)[0]!r}?")
    return name


class EvalSettings(Section):
    judge: JudgeSettings | None = None
    labelled_pairs: Path | None = None
    max_prompts: int = Field(1000, ge=1)
    require: dict[Annotated[str, AfterValidator(_figure)], Bounds] = {}


class ComputeSettings(Section):
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    token_budget: int | None = Field(None, ge=1)
    workers: int = Field(1, ge=1, le=1024)
    ray: Name | None = None


class Settings(Section):
    seed: int = Field(42, ge=0, lt=2**63)
    prompts: PromptSettings
    policy: PolicySettings
    sampling: SamplingSettings = SamplingSettings()
    judge: JudgeSettings = JudgeSettings()
    pairs: PairSettings = PairSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    compute: ComputeSettings = ComputeSettings()
    rounds: int = Field(1, ge=1, le=50)
    schedule: str | None = None

    @model_validator(mode="after")
    def _no_keys_for_a_class(self) -> Self:
        if self.judge.is_class and self.eval.judge and self.eval.judge.model_fields_set and not self.eval.judge.model:
            raise ValueError("eval.judge needs a model, since the training judge is a class")
        return self

    @classmethod
    def parse(cls, values: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("; ".join(_explain(problem) for problem in error.errors())) from None

    @property
    def data(self) -> dict[str, Path]:
        """The files, folders and data sets that are read, by their key's last part."""
        named = {**dict(self.prompts), "labelled_pairs": self.eval.labelled_pairs}
        return {key: value for key, value in named.items() if isinstance(value, Path)}

    @property
    def training_judge(self) -> JudgeSettings:
        return self._with_defaults(self.judge)

    @property
    def evaluation_judge(self) -> JudgeSettings:
        """The training judge under `eval.judge`'s keys. Another model or endpoint inherits only the principles."""
        judge, training = self.eval.judge or JudgeSettings(), self.training_judge
        if not judge.model and not judge.endpoint:
            changes = {key: getattr(judge, key) for key in judge.model_fields_set - {"model", "endpoint"}}
            if changes.get("mode", training.mode) != training.mode:
                changes.setdefault("template", None)
            return training.model_copy(update=changes)
        if "principles" not in judge.model_fields_set:
            judge = judge.model_copy(update={"principles": self.judge.principles})
        return self._with_defaults(judge)

    def _with_defaults(self, judge: JudgeSettings) -> JudgeSettings:
        """Without a model, the policy judges. Its key comes along only together with its endpoint."""
        update: dict[str, Any] = {}
        if not judge.model:
            update = self.policy.model_dump(include={"model", "revision"})
            if not judge.endpoint:
                own = judge.model_dump(exclude_defaults=True)
                update |= self.policy.model_dump(include=ServerSettings.model_fields.keys() - own.keys())
        if update.get("endpoint", judge.endpoint) and "mode" not in judge.model_fields_set:
            update["mode"] = "json"
        return judge.model_copy(update=update)


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"] if part != "[key]") or "settings"
    match problem["type"]:
        case "missing":
            return f"{key} is required"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}"
        case "path_type":
            return f"{key} must name a file, not {problem['input']!r}"
        case "model_type":
            return f"{key} must hold keys and values, not {problem['input']!r}"
        case _:
            return f"{key}: {problem['msg'].replace('Input should', 'must')}, not {problem['input']!r}"
