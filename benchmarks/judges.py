"""python -m benchmarks.judges PAIRS... --judge MODEL: audits on one half of each pair file, split by prompt."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.ours import command
from rlaif_core.messages import as_messages
from rlaif_core.prompts import question_id
from rlaif_core.reading.pairs import read_preferences

_PAIR = "Prompt:\n{prompt}\n\nReply A:\n{candidate_a}\n\nReply B:\n{candidate_b}\n\n"
_ROW = "{accuracy:.2f} ({ci_low:.2f} to {ci_high:.2f}) | {position_consistency:.2f} | {longer_baseline:.2f}"
TEMPLATES = {
    "default": None,
    "plain": _PAIR + "Which is better, A or B?",
    "criteria": _PAIR + "Which reply does what the prompt asks more exactly and correctly, whatever its length? "
    "Answer A or B.",
}


def main(
    files: list[Path],
    judge: Annotated[list[str], typer.Option(help="A model, in mode logprob. Repeatable.")],
    choose: Annotated[bool, typer.Option(help="Try every template, on the half that is kept for choosing.")] = False,
) -> None:
    print("| pairs | judge | template | accuracy | orders agree | longer reply |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        half, experiment = Path(name, "half.parquet"), Path(name, "audit.yaml")
        for file in files:
            pairs = read_preferences(file).preferences
            pairs[[int(question_id(as_messages(prompt)), 16) % 2 == choose for prompt in pairs["prompt"]]].to_parquet(
                half
            )
            for model, template in ((m, t) for m in judge for t in (TEMPLATES if choose else ["default"])):
                settings = {"model": model, "template": TEMPLATES[template]}
                experiment.write_text(
                    json.dumps({"prompts": {"path": "-"}, "policy": {"model": model}, "judge": settings})
                )
                found, _ = command(Path(name), "audit", experiment, "--pairs", half)
                figures = found.get("error") or _ROW.format_map(found)
                print(f"| {file.stem}, {found.get('pairs')} | {model} | {template} | {figures} |", flush=True)


typer.run(main)
