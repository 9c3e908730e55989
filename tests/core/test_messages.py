import pytest

from rlaif_core.messages import answer_of


@pytest.mark.parametrize(
    ("text", "opened", "answer"),
    [
        (" Hello ", False, "Hello"),
        ("\n<think>plan</think>\n\nHello", False, "Hello"),
        ("plan</think>Hello", True, "Hello"),
        ("<think>cut off mid-plan", False, ""),
        ("cut off mid-plan", True, ""),
        ("Models write <think> and </think>.", False, "Models write <think> and </think>."),
    ],
)
def test_the_answer_is_what_follows_the_thinking(text, opened, answer):
    assert answer_of(text, thinking=opened) == answer
