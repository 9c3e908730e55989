"""`rlaif explain`, for a person to read."""

from collections.abc import Mapping
from textwrap import indent
from typing import Any

from rlaif_assets.cli.console import print_json, say


def show_trace(trace: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(trace)
        return
    pair, prompt = trace["pair"], trace["prompt"]
    fate = f"discarded ({pair['discard_reason']})" if pair["discard_reason"] else f"weight {pair['weight']:.3g}"
    say(f"Pair {pair['pair_id']} ({pair['split']}): {pair['outcome']}, margin {pair['margin']:.3g}, {fate}", "bold")
    if not trace["current"]:
        say("It comes from other settings or files than the experiment has now.", "yellow")

    say(f"\nPrompt, from {prompt['source']}", "bold")
    for message in prompt["messages"]:
        say(indent(f"{message['role']}: {message['content']}", "  "))

    say("\nCandidates, from {model} at {revision}".format_map(trace["policy"]), "bold")
    roles = {pair["chosen_index"]: "chosen, ", pair["rejected_index"]: "rejected, "}
    for row in trace["candidates"]:
        say(
            f"  {row['index']} ({roles.get(row['index'], '')}seed {row['seed']}, ended by {row['finish_reason']})",
            "cyan",
        )
        say(indent(row["text"], "    "))

    say("\nVerdicts, from {model} at {revision} in mode {settings[mode]}".format_map(trace["judge"]), "bold")
    for row in trace["verdicts"]:
        say("  A = {index_a}, B = {index_b}: {preferred} by {margin:.3g} ({reason})".format_map(row), "cyan")
        say(indent(row["raw"], "    "))

    say("\nCheckpoints trained on it", "bold")
    for checkpoint in trace["checkpoints"]:
        say(
            "  {path} (toward candidate {chosen_index}, weight {weight:.3g}, beta {settings[beta]})".format_map(
                checkpoint
            )
        )
    if not trace["checkpoints"]:
        say("  none")
