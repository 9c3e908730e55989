"""Mode `rubric`: a language model answers each principle, about one reply, with yes or no."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlaif_core.judges.fitting import fit
from rlaif_core.judges.templates import question
from rlaif_core.protocols import Case, JudgeGenerator
from rlaif_core.settings import JudgeSettings
from rlaif_core.verdicts import Score, label_share, rubric_score


def judge_by_rubric(
    model: JudgeGenerator, settings: JudgeSettings, cases: Sequence[Case]
) -> Iterator[tuple[Case, Score]]:
    def questions(case: Case) -> list[str]:
        return [question(settings, case, principle) for principle in settings.principles]

    shown = [fit(case, lambda c: all(model.fits(text, 1) for text in questions(c))) for case in cases]
    asked = [text for case in shown for text in questions(case)]
    p_yes: list[dict[int, float | None]] = [{} for _ in cases]
    count = len(settings.principles)
    for position, answer in model.label_probabilities(asked, ("Yes", "No"), settings.max_tokens):
        index, principle = divmod(position, count)
        p_yes[index][principle] = label_share(*answer)
        if len(p_yes[index]) == count:
            score = rubric_score(settings.principles, [p_yes[index][number] for number in range(count)])
            yield cases[index], replace(score, truncated=shown[index] != cases[index])
