"""The main plots, each a PNG in a data URI, which a page shows without a request.

They hold numbers and fixed labels only, never a model's text.
"""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _ORANGE, _GREY = "#2458c5", "#b85c00", "#667085"
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "legend.frameon": False,
}


def win_rate_plot(figures: Mapping[str, Any]) -> str | None:
    return None if figures["win_rate"] is None else _draw(partial(_win_rate, figures), height=1.5)


def training_plots(history: pd.DataFrame) -> dict[str, str]:
    return {name: _draw(partial(_curve, history, name)) for name in ("loss", "reward_margin")}


def trend_plot(rounds: Sequence[Mapping[str, Any]]) -> str:
    """From each round's figures, in order."""
    return _draw(partial(_trend, rounds))


def _draw(paint: Callable[["Axes"], None], height: float = 2.5) -> str:
    """Sized for a phone, so that the labels are readable at any width."""
    from matplotlib import style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with style.context(["default", _STYLE]):
        figure = Figure((4.4, height), dpi=180, layout="constrained")
        paint(figure.subplots())
        figure.savefig(image, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def _win_rate(figures: Mapping[str, Any], axes: "Axes") -> None:
    axes.axvline(0.5, color=_GREY, linestyle=":")
    axes.hlines(1, figures["ci_low"], figures["ci_high"], color=_BLUE, linewidth=7, alpha=0.3)
    axes.plot(figures["win_rate"], 1, "o", color=_BLUE, clip_on=False)
    if figures["length_controlled_win_rate"] is None:
        axes.text(0.02, 0, "not available", color=_GREY, verticalalignment="center")
    else:
        axes.plot(figures["length_controlled_win_rate"], 0, "D", color=_ORANGE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(-0.6, 1.6), yticks=[1, 0], yticklabels=["win rate", "at equal\nlengths"])
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5\nno change", "0.75", "1"])


def _curve(history: pd.DataFrame, name: str, axes: "Axes") -> None:
    window = max(len(history) // 8, 1)
    axes.plot(history["step"], history[name], ".", color=_BLUE, alpha=0.35, markersize=4)
    axes.plot(history["step"], history[name].rolling(window, min_periods=1).mean(), color=_BLUE)
    axes.set(xlabel="step", ylabel=name.replace("_", " "))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _trend(rounds: Sequence[Mapping[str, Any]], axes: "Axes") -> None:
    table = pd.DataFrame(rounds, columns=["win_rate", "ci_low", "ci_high", "length_controlled_win_rate"], dtype=float)
    numbers = table.index + 1
    axes.axhline(0.5, color=_GREY, linestyle=":")
    axes.vlines(numbers, table["ci_low"], table["ci_high"], color=_BLUE, linewidth=7, alpha=0.3)
    axes.plot(numbers, table["win_rate"], "o-", color=_BLUE, label="win rate", clip_on=False)
    controlled = table["length_controlled_win_rate"]
    axes.plot(numbers, controlled, "D--", color=_ORANGE, markersize=4, label="at equal lengths", clip_on=False)
    axes.set(xlabel="round", xlim=(0.5, len(table) + 0.5), ylim=(0, 1))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
