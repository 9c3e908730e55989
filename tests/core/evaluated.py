"""An evaluation of scripted replies by a scripted judge."""

from rlaif_core.evaluation import Measurement, compare, heldout_prompts
from rlaif_core.verdicts import Verdict
from tests.core.scripted import candidates_table, judge, prefers_stars, prompts_table

WIN, TIE, LOSS, SAME = ("a", "b*"), ("a", "b"), ("a*", "b"), ("a", "a")
JUNK, SWAYED = ("a", "junk"), ("a", "swayed")


def decide(a, b):
    if "junk" in (a, b):
        return Verdict.junk("no JSON verdict", "Lorem ipsum")
    return Verdict("A", len(a) / 10) if "swayed" in (a, b) else prefers_stars(a, b)


def evaluate(replies, decide=decide, *, questions=None, pointwise=False, **options):
    """`replies` holds the starting model's and the checkpoint's, for each prompt."""
    questions = questions or [f"q{number}" for number in range(len(replies))]
    prompts = heldout_prompts(prompts_table(["trained"], questions))
    base, tuned = (
        Measurement(candidates_table(prompts, [[both[side]] for both in replies]), [], {}) for side in (0, 1)
    )
    return compare(prompts, base, tuned, judge(decide), pointwise=pointwise, **options)
