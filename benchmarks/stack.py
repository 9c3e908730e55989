"""The peer: transformers and TRL, as a skilled user joins them. Run as `stack STAGE FOLDER BATCH_SIZES`.

It uses our device and dtype, batches sorted by length, logits at the last position only, and no gradient checkpointing.
It borrows rlaif's templates and rules, so that both sides ask and decide the same.
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM  # noqa: F401 (imported before the clock)
from trl import DPOConfig, DPOTrainer  # type: ignore[attr-defined]

from rlaif_core.judges.templates import question
from rlaif_core.messages import as_dicts, as_messages
from rlaif_core.protocols import Case
from rlaif_core.settings import ComputeSettings, Settings
from rlaif_core.verdicts import label_share, rubric_score

Groups = dict[str, list[str]]  # each prompt's replies


@cache
def load(name: str, compute: ComputeSettings) -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=compute.dtype).to(compute.device)
    return model, AutoTokenizer.from_pretrained(name, padding_side="left")


def batches(model: Any, tokenizer: Any, texts: Sequence[str], size: int) -> Iterator[tuple[list[int], Any]]:
    chats = [as_dicts(as_messages(text)) for text in texts]
    tokens = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        yield rows, tokenizer.pad({"input_ids": [tokens[row] for row in rows]}, return_tensors="pt").to(model.device)


@torch.inference_mode()
def generate(model: Any, tokenizer: Any, texts: Sequence[str], size: int, **options: Any) -> tuple[list[str], int]:
    replies, count = [""] * len(texts), 0
    for rows, batch in batches(model, tokenizer, texts, size):
        new = model.generate(**batch, **options)[:, batch["input_ids"].shape[1] :]
        count += int(((new != tokenizer.eos_token_id).sum(-1) + 1).clamp(max=new.shape[1]).sum())
        for row, text in zip(rows, tokenizer.batch_decode(new, skip_special_tokens=True), strict=True):
            replies[row] = text
    return replies, count


@torch.inference_mode()
def first_label_shares(
    model: Any, tokenizer: Any, texts: Sequence[str], labels: Sequence[Sequence[str]], size: int
) -> list[Any]:
    spelled = [[tokenizer.encode(space + form) for form in forms for space in ("", " ")] for forms in labels]
    first, second = ([tokens[0] for tokens in forms if len(tokens) == 1] for forms in spelled)
    shares: list[float | None] = [None] * len(texts)
    for rows, batch in batches(model, tokenizer, texts, size):
        positions = (batch["attention_mask"].cumsum(-1) - 1).clamp(min=0)
        logits = model(**batch, position_ids=positions, logits_to_keep=1, use_cache=False).logits[:, -1]
        for row, probabilities in zip(rows, logits.float().softmax(-1).cpu(), strict=True):
            shares[row] = label_share(float(probabilities[first].sum()), float(probabilities[second].sum()))
    return shares


class Stack:
    def __init__(self, folder: Path, sizes: dict[str, int]) -> None:
        self.folder, self.sizes = folder, sizes
        self.settings = Settings.parse(json.loads((folder / "experiment.yaml").read_text()))
        torch.manual_seed(self.settings.seed)

    def sampling(self) -> dict[str, Any]:
        return {"work": self._sample("train", self.settings.sampling.n_candidates)[1]}

    def judging(self) -> dict[str, Any]:
        groups, judge = json.loads((self.folder / "groups.json").read_text()), self.settings.judge
        cases = self._orderings(groups)
        if judge.mode == "json":
            texts = [question(judge, case) for case in cases]
            options = {"max_new_tokens": judge.max_tokens, "do_sample": False}
            return {
                "work": len(cases),
                "raw": generate(*self._load(judge.model), texts, self.sizes["sampling"], **options)[0],
            }
        leanings = self._rubric(cases) if judge.mode == "rubric" else self._leanings(groups)
        return {"work": len(cases), "leanings": [leanings[case] for case in cases]}

    def dpo(self) -> dict[str, Any]:
        rows = [json.loads(line) for line in (self.folder / "pairs.jsonl").read_text().splitlines()]
        self._train(rows)
        return {"work": len(rows)}

    def loop(self) -> dict[str, Any]:
        """Less than rlaif does: no held-out pairs, no preference accuracy, no checks and no weights."""
        groups, base = self._sample("train", self.settings.sampling.n_candidates)[0], self._sample("heldout", 1)[0]
        leanings, rows = self._leanings(groups), []
        for prompt, replies in groups.items():
            for a, b in combinations(dict.fromkeys(replies), 2):
                if (
                    toward_a := leanings[Case(as_messages(prompt), (a, b))]
                    - leanings[Case(as_messages(prompt), (b, a))]
                ):
                    chosen, rejected = (
                        as_dicts(as_messages(r, "assistant")) for r in ((a, b) if toward_a > 0 else (b, a))
                    )
                    rows.append({"prompt": as_dicts(as_messages(prompt)), "chosen": chosen, "rejected": rejected})
        tuned = self._sample("heldout", 1, self._train(rows).merge_and_unload().eval())[0]
        leanings, score = self._leanings({prompt: tuned[prompt] + base[prompt] for prompt in base}), 0.0
        for prompt in base:
            shown = (tuned[prompt][0], base[prompt][0])
            first, second = (leanings.get(Case(as_messages(prompt), order), 0) for order in (shown, shown[::-1]))
            score += 1 if min(first, -second) >= 0.1 else 0 if min(-first, second) >= 0.1 else 0.5
        return {"work": 1, "win_rate": score / len(base)}

    def _load(self, name: str | None) -> tuple[Any, Any]:
        return load(name, self.settings.compute)

    def _sample(self, split: str, count: int, model: Any = None) -> tuple[Groups, int]:
        prompts = [json.loads(line)["prompt"] for line in (self.folder / f"{split}.jsonl").read_text().splitlines()]
        start, tokenizer = self._load(self.settings.policy.model)
        options = self.settings.sampling.model_dump(exclude={"n_candidates"}) | {"do_sample": True, "use_cache": True}
        texts = [prompt for prompt in prompts for _ in range(count)]
        replies, tokens = generate(model or start, tokenizer, texts, self.sizes["sampling"], **options)
        return {prompt: replies[i * count : (i + 1) * count] for i, prompt in enumerate(prompts)}, tokens

    def _orderings(self, groups: Groups) -> list[Case]:
        return [
            Case(as_messages(p), (a, b)) for p, replies in groups.items() for a, b in permutations(replies, 2) if a != b
        ]

    def _leanings(self, groups: Groups) -> dict[Case, float]:
        """Each ordering's signed margin, which is positive for A."""
        cases, judge = self._orderings(groups), self.settings.judge
        texts = [question(judge, case) for case in cases]
        shares = first_label_shares(*self._load(judge.model), texts, (["A"], ["B"]), self.sizes["judging"])
        return {case: 0 if share is None else 2 * share - 1 for case, share in zip(cases, shares, strict=True)}

    def _rubric(self, cases: Sequence[Case]) -> dict[Case, float]:
        judge = self.settings.judge
        singles = list(dict.fromkeys(Case(case.prompt, case.replies[:1]) for case in cases))
        texts = [question(judge, case, principle) for case in singles for principle in judge.principles]
        labels = (["Yes", "yes", "YES"], ["No", "no", "NO"])
        shares = iter(first_label_shares(*self._load(judge.model), texts, labels, self.sizes["judging"]))
        scores = {
            case: rubric_score(judge.principles, [next(shares) for _ in judge.principles]).value for case in singles
        }
        both = {case: [scores[Case(case.prompt, (reply,))] for reply in case.replies] for case in cases}
        return {case: 0 if a is None or b is None else a - b for case, (a, b) in both.items()}

    def _train(self, rows: list[dict[str, Any]]) -> Any:
        model, tokenizer = self._load(self.settings.policy.model)
        train, size = self.settings.train, self.sizes["dpo"]
        pairs_per_step = train.prompts_per_step * len(rows) / len({json.dumps(row["prompt"]) for row in rows})
        config = DPOConfig(
            str(self.folder / "trl"),
            per_device_train_batch_size=size,
            gradient_accumulation_steps=max(round(pairs_per_step / size), 1),
            train_sampling_strategy="sequential",
            num_train_epochs=train.epochs,
            learning_rate=train.rate,
            beta=train.beta,
            max_length=None,
            gradient_checkpointing=False,
            bf16=self.settings.compute.dtype == "bfloat16",
            use_cpu=self.settings.compute.device == "cpu",
            save_strategy="no",
            report_to="none",
        )
        trainer = DPOTrainer(
            model,
            args=config,
            train_dataset=Dataset.from_list(sorted(rows, key=lambda row: len(json.dumps(row)))),
            processing_class=tokenizer,
            peft_config=LoraConfig(r=train.lora_rank, lora_alpha=2 * train.lora_rank, target_modules="all-linear"),
        )
        trainer.train()
        trainer.save_model()
        return trainer.model


if __name__ == "__main__":
    stage, folder, sizes = sys.argv[1:]
    started = time.perf_counter()
    with redirect_stdout(sys.stderr):
        found = getattr(Stack(Path(folder), json.loads(sizes)), stage)()
    print(json.dumps(found | {"seconds": time.perf_counter() - started}))
