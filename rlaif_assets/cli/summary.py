"""The closing summary of a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlaif_assets.cli.console import fail, one_line, print_json, say
from rlaif_core import conclusions

if TYPE_CHECKING:
    from rlaif_assets.launch import Report

Figures = Mapping[str, Any]

EXAMPLES = 3
_USAGE = "{calls:,} calls, {prompt_tokens:,} tokens in and {completion_tokens:,} out"
_STYLES = {"improved": "bold green", "regressed": "bold red", "inconclusive": "bold yellow"}


def finish(report: "Report", as_json: bool) -> None:
    if as_json:
        extras = {key: value for key, value in (("usage", report.usage), ("error", report.error)) if value}
        print_json({"assets": report.assets, "checks": report.checks} | extras)
    elif report.planned:
        show_plan(report.assets)
    else:
        _summarize(report)
    if report.error:
        fail(report.error, report.exit_status)


def show_plan(plans: Mapping[str, Figures]) -> None:
    say("A dry run: no model was called. Counts are of rows, and tokens are estimated.", "bold")
    for name, plan in plans.items():
        bound = "" if plan["exact"] else "at most "
        line = f"  {name:<15} would compute {bound}{plan['computed']} and reuse {plan['reused']}"
        if plan["calls"]:
            line += (
                f": {bound}"
                + _USAGE.format_map(plan)
                + f" at most; {plan['judge_calls']:,} of the calls are to the judge"
            )
        say(line)


def usage_line(figures: Figures) -> str:
    line = f"the server counted {_USAGE.format_map(figures)}"
    if others := [name for name in figures["answered_by"] if name not in figures["asked_for"]]:
        line += f"; it answered as {', '.join(others)} when asked for {', '.join(figures['asked_for'])}"
    return line + "".join(f"; it refused the field {name}" for name in figures["refused_fields"])


def _summarize(report: "Report") -> None:
    assets = report.assets
    if "win_rate_eval" in assets:
        _examples(assets["win_rate_eval"])
    if assets and report.exit_status != 2:
        say("\nSteps", "bold")
        for name, figures in assets.items():
            reuse = f", {figures['reused']} reused" if figures["reused"] else ""
            say(f"  {name:<15} {_STEPS[name](figures)} ({figures['seconds']:.0f} s{reuse})")
            for principle, p in figures.get("mean_p_yes", {}).items():
                say(f"  {'':<15} {p:.0%} yes on average: {one_line(principle)}")
            if figures.get("calls"):
                say(f"  {'':<15} {usage_line(figures)}")
        if report.usage["calls"]:
            say(f"  {'in all':<15} servers counted {_USAGE.format_map(report.usage)}")
    if warnings := [check for check in report.checks if not check["passed"] and not check["blocking"]]:
        say("\nWarnings", "bold yellow")
        for check in warnings:
            say(f"  {check['asset']}: {check['message']}")
    if assets and (not report.error or "win_rate_eval" in assets):
        _files(assets)
    if "win_rate_eval" in assets:
        _verdict(assets["win_rate_eval"])


def _examples(figures: Figures) -> None:
    import pandas as pd

    say("\nThe first held-out prompts", "bold")
    for row in pd.read_parquet(Path(figures["path"]) / "replies.parquet").head(EXAMPLES).itertuples():
        say(f"\n  {one_line(row.prompt.rpartition('User: ')[2])}", "cyan")
        say(f"    before: {one_line(row.base)}")
        say(f"    after:  {one_line(row.tuned)}  [{row.result}]")


def _reasons(counts: Mapping[str, int], verb: str) -> str:
    return "".join(f", {count} {verb} ({reason})" for reason, count in counts.items())


def _candidates(figures: Figures) -> str:
    others = {"too_long": "with too long a prompt", "refused": "refused by the server"}
    text = "{tokens} tokens, {cut_off} replies cut off".format_map(figures)
    return text + "".join(f", {figures[key]} {words}" for key, words in others.items() if figures.get(key))


def _checkpoint(figures: Figures) -> str:
    text = "{pairs} pairs in {steps} steps, loss {first_loss:.3f} to {last_loss:.3f}".format_map(figures)
    text += _reasons(figures["skipped_by_reason"], "left out")
    if figures.get("weights_from"):
        text += f", weights from {', '.join(figures['weights_from'])}"
    if figures.get("unmatched"):
        text += f", {figures['unmatched']} rows with no row in an export's Parquet file"
    return text + f"; {figures['disagreement_weight_share']:.0%} of the weight from disagreements"


_STEPS = {
    "prompts": lambda f: (
        f"{f['train']} to train on, {f['heldout']} held out{_reasons(f['dropped_by_reason'], 'dropped')}"
    ),
    "candidates": _candidates,
    "raw_verdicts": "{unreadable} unreadable, {truncated} on shortened text".format_map,
    "resolved_pairs": "{pairs_emitted} of {pairs_judged} emitted, {down_weighted} of them at less than full weight; "
    "{disagreements} disagreements, {ties} ties, {unreadable} unreadable, {identical} identical".format_map,
    "dpo_checkpoint": _checkpoint,
    "win_rate_eval": "{wins} wins, {ties} ties, {losses} losses; {unreadable} verdicts unreadable".format_map,
}


def _files(assets: Mapping[str, Figures]) -> None:
    say("\nFiles", "bold")
    if pairs := assets.get("resolved_pairs"):
        say(f"  Pairs as prompt, chosen and rejected:\n    {pairs['jsonl']}")
        say(f"  The same as messages, for TRL and Axolotl:\n    {pairs['chat_jsonl']}")
        say(
            f"  The same with ids and weights ({pairs['down_weighted']} of {pairs['pairs_emitted']} lines are "
            f"down-weighted, and {pairs['disagreement_weight_share']:.0%} of the weight is from disagreements):"
            f"\n    {pairs['parquet']}"
        )
    for name, key, label in (("dpo_checkpoint", "path", "The checkpoint"), ("win_rate_eval", "report", "The report")):
        if name in assets:
            say(f"  {label}:\n    {assets[name][key]}")
    if not pairs and "dpo_checkpoint" not in assets:
        for figures in assets.values():
            say(f"  {figures['path']}")


def _verdict(figures: Figures) -> None:
    say(f"\nVerdict: {figures['verdict']}", _STYLES[figures["verdict"]])
    say(f"  {conclusions.headline(figures)} The judge is {figures['judge']}.")
    if figures["length_controlled_win_rate"] is not None:
        say(f"  At equal lengths the win rate would be {figures['length_controlled_win_rate']:.2f}.")
    if len(rates := figures["win_rate_by_round"]) > 1:
        say(f"  Win rate by round: {', '.join('none' if rate is None else f'{rate:.2f}' for rate in rates)}.")
    if figures["preference_accuracy_delta"] is not None:
        before, after = figures["preference_accuracy_base"], figures["preference_accuracy_tuned"]
        say(f"  Preference accuracy went from {before:.2f} to {after:.2f}.")
    for remark in conclusions.remarks(figures):
        say(f"  {remark}", "yellow")
