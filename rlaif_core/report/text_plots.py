"""The main plots as text, for Dagster's metadata, whose Markdown drops an embedded image. They hold only numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

WIDTH = 40
_LEVELS = "▁▂▃▄▅▆▇█"


def win_rates(rounds: Sequence[Mapping[str, Any]]) -> str:
    """Each round's win rate and interval, over an axis from 0 to 1."""
    lines = [f"round {number:<3}{_interval(figures)}" for number, figures in enumerate(rounds, 1)]
    return "\n".join([*lines, " " * 9 + "0" + "0.5".center(WIDTH - 1) + "1"])


def _interval(figures: Mapping[str, Any]) -> str:
    if figures["win_rate"] is None:
        return "no win rate"
    low, rate, high = (round(figures[name] * WIDTH) for name in ("ci_low", "win_rate", "ci_high"))
    cells = ["=" if low <= place <= high else "." for place in range(WIDTH + 1)]
    cells[WIDTH // 2], cells[rate] = "|", "O"
    return "".join(cells) + "  {win_rate:.2f} ({ci_low:.2f} to {ci_high:.2f})".format_map(figures)


def curve(values: Sequence[float]) -> str:
    """A long series is averaged down to the width."""
    means = np.array([part.mean() for part in np.array_split(np.array(values), min(len(values), WIDTH))])
    heights = (means - means.min()) / (np.ptp(means) or 1) * (len(_LEVELS) - 1)
    return f"{means[0]:.3f} {''.join(_LEVELS[round(height)] for height in heights)} {means[-1]:.3f}"
