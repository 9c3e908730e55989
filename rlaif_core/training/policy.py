"""The model that is trained: a LoRA adapter on a frozen base, or all the weights."""

from dataclasses import dataclass
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError

from rlaif_core.engines.devices import pick_device, pick_dtype
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.loading import Model, load_model, load_tokenizer
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings, PolicySettings, TrainSettings


@dataclass(frozen=True)
class TrainablePolicy:
    weights: Model  # what is saved: peft's wrapper, or the whole model
    engine: LanguageModel
    mixed_precision: bool = False  # float32 weights, with products in bfloat16

    @property
    def lora_rank(self) -> int:
        """An adapter that the run started from keeps its own."""
        return getattr(self.weights.peft_config["default"], "r", 0) if isinstance(self.weights, PeftModel) else 0

    def save(self, folder: Path) -> None:
        # The embeddings are never resized, and peft would ask the hub to find that out.
        options = {"save_embedding_layers": False} if isinstance(self.weights, PeftModel) else {}
        try:
            self.weights.save_pretrained(folder, **options)
        except SafetensorError as error:  # its name for a full disk
            raise OSError(str(error)) from error
        self.engine.chat.tokenizer.save_pretrained(folder)


def check_compute(train: TrainSettings, compute: ComputeSettings) -> None:
    pick_device(compute)
    if train.lora_rank and compute.dtype == "float16":
        raise InputError("Gradients underflow in float16. Set compute.dtype to auto, bfloat16 or float32.")


def load_trainable(
    pinned: PinnedModel, policy: PolicySettings, train: TrainSettings, compute: ComputeSettings, seed: int
) -> TrainablePolicy:
    """Dropout stays off, so that before the first step the policy equals its reference."""
    check_compute(train, compute)
    if train.lora_rank:
        weights = load_model(pinned, compute, trainable_adapter=True)
        if not pinned.base:
            weights = _new_adapter(weights, train.lora_rank, seed)
        base, config = pinned.base or pinned, weights.peft_config["default"]
        config.base_model_name_or_path, config.revision = base.name, base.hub_revision
        if isinstance(config.target_modules, set):  # written in hash order, it would make equal checkpoints differ
            config.target_modules = sorted(config.target_modules)
        model = weights.get_base_model()
    else:
        # Updates this small would be rounded away in 16 bits.
        model = load_model(pinned, compute.model_copy(update={"dtype": "float32"}))
        weights = model = (model.merge_and_unload() if pinned.base else model).requires_grad_(True)
    engine = LanguageModel(model.eval(), load_tokenizer(pinned), policy.chat_template_kwargs, compute.token_budget)
    return TrainablePolicy(weights, engine, not train.lora_rank and pick_dtype(compute) == torch.bfloat16)


def save_merged(adapter: PinnedModel, folder: Path) -> None:
    """In float32, since 16 bits would round most of a small update away."""
    engine = LanguageModel.load(adapter, ComputeSettings(device="cpu", dtype="float32"))
    TrainablePolicy(engine.model, engine).save(folder)


def _new_adapter(model: Model, rank: int, seed: int) -> Model:
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return get_peft_model(model, config)
