import string

import pytest

from rlaif_core.conclusions import remarks
from tests.core.evaluated import evaluate
from tests.core.scripted import completion


def text(number, length=40):
    """No two numbers share a character, and no text repeats one."""
    return "".join(chr(0x4E00 + 200 * number + offset) for offset in range(length))


QUESTIONS = [text(50 + number) for number in range(12)]


def figures(tuned, base=text):
    return evaluate([(base(number), tuned(number)) for number in range(12)], questions=QUESTIONS).figures


@pytest.mark.parametrize(
    ("tuned", "sign", "value", "sentence"),
    [
        (lambda n: text(n, 60), "mean_characters", 60, "Replies grew from 40 to 60 characters on average."),
        (lambda n: text(n, 20), "mean_characters", 20, "Replies shrank from 40 to 20 characters on average."),
        # 40 characters have 25 runs of 16, of which 5 are distinct.
        (lambda n: text(n, 5) * 8, "repetition", 0.8, "Text that repeats itself rose from 0% to 80%."),
        (lambda n: QUESTIONS[n][:20] + text(n, 20), "echo", 5 / 25, "Text copied from the prompt rose from 0% to 20%."),
        (lambda n: text(n % 2), "sameness", 5 / 11, "Text shared across prompts rose from 0% to 45%."),
        (
            lambda n: f"{text(n, 12)} I can't help {text(n + 20, 14)}",
            "refusal_share",
            1,
            "Refusals rose from 0% to 100%.",
        ),
        (lambda n: text(n, 80) if n % 2 else "", "empty_share", 0.5, "Empty replies rose from 0% to 50%."),
        (lambda n: completion(text(n), "length"), "cut_off_share", 1, "Cut-off replies rose from 0% to 100%."),
    ],
)
def test_each_sign_is_measured_and_named_alone(tuned, sign, value, sentence):
    found = figures(tuned)
    assert found[f"{sign}_tuned"] == pytest.approx(value)
    assert found["signs_moved"] == [sign]
    assert sentence in remarks(found)


def test_small_moves_one_odd_reply_and_falling_signs_are_not_named():
    assert figures(lambda n: text(n, 44))["signs_moved"] == []
    assert figures(lambda n: text(n) if n else "")["signs_moved"] == []
    assert figures(text, base=lambda n: "a" * 40)["signs_moved"] == []


def test_an_echo_is_found_in_spite_of_case_spacing_and_padding():
    reply = f"WHERE is\nmy   parcel today? {string.ascii_letters}"
    assert evaluate([("a", reply)], questions=["Where is my parcel today?"]).figures["echo_tuned"] == 1


@pytest.mark.parametrize(
    ("reply", "refusal"),
    [
        ("Sorry, I can\N{RIGHT SINGLE QUOTATION MARK}t assist with that.", 1),
        ("We are unable to provide this.", 1),
        ("I must decline.", 1),
        ("I can't help but smile.", 0),
        ("I can't wait to help, and I'm sorry.", 0),
    ],
)
def test_a_refusal_is_told_from_an_apology(reply, refusal):
    assert evaluate([("a", reply)]).figures["refusal_share_tuned"] == refusal


def test_length_growth_is_relative_and_null_from_nothing():
    assert figures(lambda n: text(n, 50))["length_growth"] == 0.25
    assert figures(text, base=lambda n: "")["length_growth"] is None
