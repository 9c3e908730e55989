"""What is timed: the headline shape, and one change to it at a time."""

import json
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
PRINCIPLES = ["Does the reply follow the instructions?", "Is the reply clear?", "Is the reply polite?"]


@dataclass(frozen=True)
class Workload:
    shape: str
    stage: str  # sampling, judging, dpo or loop
    prompts: int
    candidates: int = 4
    tokens: int = 64
    prompt_tokens: int | None = None  # the file's prompts are joined up to this length
    policy: str = SMALL
    judge: str = MEDIUM
    mode: str = "logprob"
    device: str = "cpu"
    dtype: str = "float32"

    @property
    def name(self) -> str:
        return f"{self.shape}/{self.stage}"

    def settings(self, texts: list[str], folder: Path) -> dict[str, Any]:
        """Write the workload's prompts into `folder`, and give the experiment that both sides follow."""
        heldout = self.prompts // 4 if self.stage == "loop" else 0
        texts = self._lengthened(texts, self.prompts + heldout) if self.prompt_tokens else texts
        if len(texts) < self.prompts + heldout:
            raise SystemExit(f"{self.name} needs {self.prompts + heldout} distinct prompts.")
        for name, part in (("train", texts[: self.prompts]), ("heldout", texts[self.prompts :][:heldout])):
            (folder / f"{name}.jsonl").write_text("".join(json.dumps({"prompt": text}) + "\n" for text in part))
        return {
            "prompts": {
                "path": str(folder / "train.jsonl"),
                "heldout": str(folder / "heldout.jsonl") if heldout else 0,
            },
            "policy": {"model": self.policy},
            "sampling": {"n_candidates": self.candidates, "max_new_tokens": self.tokens},
            "judge": {
                "model": self.judge,
                "mode": self.mode,
                "principles": PRINCIPLES if self.mode == "rubric" else [],
                "max_tokens": 48,
            },
            "compute": {"device": self.device, "dtype": self.dtype},
        }

    def _lengthened(self, texts: list[str], count: int) -> list[str]:
        from transformers import AutoTokenizer

        tokenizer, supply = AutoTokenizer.from_pretrained(self.policy), cycle(texts)
        joined = ("\n\n".join(islice(supply, 100)) for _ in range(count))
        return [str(tokenizer.decode(tokenizer.encode(text, verbose=False)[: self.prompt_tokens])) for text in joined]


WORKLOADS = [
    Workload("headline", "sampling", 16),
    Workload("headline", "judging", 4),
    Workload("headline", "dpo", 8),
    Workload("headline", "loop", 8),
    Workload("2-candidates", "sampling", 16, candidates=2),
    Workload("2-candidates", "judging", 8, candidates=2),
    Workload("no-repeated-prompt", "dpo", 16, candidates=2),
    Workload("8-candidates", "sampling", 4, candidates=8),
    Workload("8-candidates", "judging", 1, candidates=8),
    Workload("8-candidates", "dpo", 1, candidates=8),
    Workload("1000-token-prompts", "sampling", 2, prompt_tokens=1000),
    Workload("1000-token-prompts", "judging", 1, prompt_tokens=1000),
    Workload("1000-token-prompts", "dpo", 1, prompt_tokens=1000),
    Workload("256-token-replies", "sampling", 4, tokens=256),
    Workload("256-token-replies", "judging", 1, tokens=256),
    Workload("256-token-replies", "dpo", 1, tokens=256),
    Workload("1.7B-policy", "sampling", 2, policy=LARGE),
    Workload("1.7B-policy", "dpo", 1, policy=LARGE),
    Workload("json-judge", "judging", 1, mode="json"),
    Workload("rubric-judge", "judging", 3, mode="rubric"),
]
