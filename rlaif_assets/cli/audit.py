"""`rlaif audit`, for a person to read."""

from collections.abc import Mapping
from typing import Any

from rlaif_assets.cli.console import one_line, say
from rlaif_assets.cli.summary import usage_line


def show_audit(audit: Mapping[str, Any]) -> None:
    if audit["mistakes"]:
        say("The most confident mistakes", "bold")
    for mistake in audit["mistakes"]:
        say(f"\n  Row {mistake['row']}, margin {mistake['margin']:.2f}: {one_line(mistake['prompt'])}", "cyan")
        say(f"    labelled better: {one_line(mistake['chosen'])}")
        say(f"    judged better:   {one_line(mistake['rejected'])}")
        say(f"    its reason:      {one_line(mistake['reason'])}")
    say("\nAccuracy by margin", "bold")
    for band in audit["by_margin"]:
        say("  {from:.1f} to {to:.1f}: {accuracy:.0%} of {pairs} pairs".format_map(band))
    say("\n{judge}, in mode {mode}".format_map(audit), "bold")
    if audit["position_consistency"] is not None:
        say("  Its two orders say the same on {position_consistency:.0%} of the pairs.".format_map(audit))
    say(
        "  {unreadable:.0%} of its verdicts are unreadable, and {truncated:.0%} are on shortened text.".format_map(
            audit
        )
    )
    if audit.get("calls"):
        say(f"  In this audit, {usage_line(audit)}.")
    if "error" not in audit:
        say(f"  {audit['conclusion']}", "green" if audit["beats_chance"] and audit["beats_longer"] else "yellow")
