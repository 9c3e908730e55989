"""Load a pinned model onto a device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoTokenizer
from transformers.activations import NewGELUActivation
from transformers.utils.hub import cached_file
from transformers.utils.logging import set_tqdm_hook

from rlaif_core.engines.devices import free_bytes, is_out_of_memory, pick_device, pick_dtype, release_memory
from rlaif_core.engines.onednn import use_onednn
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings

# transformers and peft build their classes at run time, so a type checker knows little about them.
Model = Any
Tokenizer = Any
Kept = dict[str, Model]

_KEPT_SHARE = 0.15  # of the free memory


def load_tokenizer(pinned: PinnedModel) -> Tokenizer:
    """An adapter's own tokenizer if it has one, else its base's."""
    with _blaming(pinned):
        if pinned.base and not cached_file(
            pinned.name,
            "tokenizer_config.json",
            revision=pinned.hub_revision,
            _raise_exceptions_for_missing_entries=False,
        ):
            pinned = pinned.base
        return AutoTokenizer.from_pretrained(pinned.name, revision=pinned.hub_revision, trust_remote_code=False)


def load_model(pinned: PinnedModel, compute: ComputeSettings, *, trainable_adapter: bool = False) -> Model:
    """A frozen model without dropout. An adapter comes back wrapped around its base."""
    if pinned.base:
        from peft import PeftModel  # slow to import, and most judges need none

        base = load_model(pinned.base, compute)
        with _blaming(pinned):
            adapted = PeftModel.from_pretrained(
                base, pinned.name, revision=pinned.hub_revision, is_trainable=trainable_adapter, torch_device="cpu"
            )
        return adapted.eval()

    if (device := pick_device(compute)).type != "cpu":
        release_memory(device)
    kind = "SequenceClassification" if pinned.is_classifier else "Seq2SeqLM" if pinned.encoder_decoder else "CausalLM"
    with _blaming(pinned), _only_download_bars():
        model, report = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(
            pinned.name,
            revision=pinned.hub_revision,
            dtype=pick_dtype(compute),
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{pinned.name} lacks weights that would be left random, such as {missing[0]}.")
    try:
        model.to(device)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{pinned.name} takes {model.get_memory_footprint() / 1e9:.1f} GB in {model.dtype}, which {device} does "
            "not have free. Use a smaller model or a larger device, or serve a judge from an endpoint."
        ) from None
    _fuse_gelu(model)
    use_onednn(model.eval().requires_grad_(False))
    return model


def _fuse_gelu(model: Model) -> None:
    """T5 and GPT-2 spell out in seven passes what torch does in one."""
    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:
            model.set_submodule(name, torch.nn.GELU("tanh"))


def load_for_inference(pinned: PinnedModel, compute: ComputeSettings, kept: Kept | None = None) -> Model:
    """A small model stays in `kept` for its next use. Any other is freed with its engine."""
    if kept is not None and pinned.identity in kept:
        return kept[pinned.identity]
    model = load_model(pinned, compute)
    if pinned.base:  # in 16 bits, merging would round most of a small update away
        model = model.merge_and_unload() if model.dtype == torch.float32 else model.get_base_model()
    if kept is not None and model.device.type == "cpu":
        held = sum(each.get_memory_footprint() for each in (model, *kept.values()))
        if held < _KEPT_SHARE * free_bytes(model.device):
            kept[pinned.identity] = model
    return model


def context_length(model: Model) -> int | None:
    config = model.config.get_text_config()
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)  # MPT's name


@contextmanager
def _blaming(pinned: PinnedModel) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:  # RuntimeError: weights of another shape
        raise InputError(f"Cannot load the model {pinned.name}: {str(error).strip().splitlines()[0]}") from error


@contextmanager
def _only_download_bars() -> Iterator[None]:
    """Silence transformers' own bars, which would draw over the caller's. The hub's download bars stay."""
    usual = set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(usual)
