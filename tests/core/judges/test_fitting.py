import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.errors import InputError
from rlaif_core.judges.fitting import fit
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case


def within(context):
    """Slot A costs double, as token counts can depend on the order."""
    return lambda case: (
        len(case.prompt[0].content + case.reference + case.replies[0] + "".join(case.replies)) <= context
    )


def test_a_long_reply_loses_its_middle_before_the_prompt_or_a_short_reply_lose_anything():
    case = Case(as_messages("p" * 900), ("start" + "x" * 5000 + "end", "short"))
    shown = fit(case, within(2005))
    assert (shown.prompt, shown.replies[1]) == (case.prompt, "short")
    assert shown.replies[0].startswith("start")
    assert shown.replies[0].endswith("end")
    assert len(shown.replies[0]) == (2005 - 900 - 5) / 2


@given(*[st.integers(0, 3000)] * 4, st.integers(40, 6000))
def test_what_is_shown_fits_and_is_the_same_in_both_orders(prompt, a, b, reference, context):
    case = Case(as_messages("p" * prompt), ("a" * a, "b" * b), "r" * reference)
    shown = fit(case, within(context))
    swapped = fit(Case(case.prompt, case.replies[::-1], case.reference), within(context))
    assert within(context)(shown)
    assert swapped == Case(shown.prompt, shown.replies[::-1], shown.reference)
    assert (shown == case) == (prompt + reference + a + b + max(a, b) <= context)


def test_a_context_too_short_for_the_template_is_refused():
    with pytest.raises(InputError, match="too short for its template"):
        fit(Case(as_messages("q"), ("a", "b")), lambda case: False)
