"""The README.md beside a checkpoint."""

import json
from collections.abc import Mapping, Sequence
from textwrap import fill, indent
from typing import Any

import yaml

from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.settings import TrainSettings

_UNEVALUATED = "This card is written before any evaluation. A falling loss does not show that the replies are better."
_BODY = """\
# A DPO checkpoint from rlaif

{kind}, trained with DPO on {pairs} preference pairs for {steps} steps. The loss went from {first_loss:.3f} to \
{last_loss:.3f}. {down_weighted} pairs are down-weighted, and {disagreement_weight_share:.0%} of all weight comes from \
pairs on which a judge's two orders disagreed.

## Evaluation

{evaluation}

## Use

```python
from transformers import pipeline

chat = pipeline("text-generation", "path/to/this/folder"){needs}
print(chat([{{"role": "user", "content": "Hello"}}], max_new_tokens=64)[0]["generated_text"][-1]["content"])
```

## Provenance

{provenance}

`trained_pairs.parquet` lists the pairs by id, for `rlaif explain`. `history.parquet` holds each step's loss.
"""


def model_card(
    start: PinnedModel,
    settings: TrainSettings,
    figures: Mapping[str, Any],
    provenance: Mapping[str, Any],
    evaluation: Sequence[str] = (_UNEVALUATED,),
    *,
    merged: bool = False,
) -> str:
    base, adapter = start.base or start, bool(settings.lora_rank) and not merged
    header: dict[str, Any] = {"library_name": "peft" if adapter else "transformers", "tags": ["rlaif", "dpo"]}
    if not base.is_folder:
        header["base_model"] = base.name
    facts = {
        **provenance,
        "train": settings.model_dump() | {"learning_rate": settings.rate, "lora_rank": figures["lora_rank"]},
    }
    body = _BODY.format(
        kind="A LoRA adapter" if adapter else "A whole model",
        needs="  # needs peft" * adapter,
        # Code blocks that no text can close.
        evaluation=indent("\n\n".join(fill(sentence, 100) for sentence in evaluation), "    "),
        provenance=indent(json.dumps(facts, indent=2), "    "),
        **figures,
    )
    return f"---\n{yaml.safe_dump(header)}---\n\n{body}"
