"""The names of an evaluation's numbers, which `eval.require` may bound. Imports nothing, so that settings can."""

SIGNS = {
    "mean_characters": "Characters in a reply",
    "repetition": "Text that repeats itself",
    "echo": "Text copied from the prompt",
    "sameness": "Text shared across prompts",
    "refusal_share": "Refusals",
    "empty_share": "Empty replies",
    "cut_off_share": "Cut-off replies",
}

ACCURACY = tuple(f"preference_accuracy_{part}" for part in ("base", "tuned", "delta", "delta_low", "delta_high"))

FIGURES = (
    "win_rate",
    "ci_low",
    "ci_high",
    "length_controlled_win_rate",
    "wins",
    "ties",
    "losses",
    "disagreements",
    "unreadable",
    "truncated",
    *ACCURACY,
    *(f"{sign}_{side}" for sign in (*SIGNS, "distinct_share") for side in ("base", "tuned")),
    "length_growth",
    "drift",
)
