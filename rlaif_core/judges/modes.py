"""The modes in which a language model judges, whether it is local or served."""

from collections.abc import Callable, Iterator, Sequence

from rlaif_core.judges.pairwise import judge_by_json, judge_by_logprob
from rlaif_core.judges.rubric import judge_by_rubric
from rlaif_core.protocols import Case, JudgeGenerator
from rlaif_core.settings import JudgeSettings
from rlaif_core.verdicts import Score, Verdict

MODES: dict[str, Callable[[JudgeGenerator, JudgeSettings, Sequence[Case]], Iterator[tuple[Case, Verdict | Score]]]] = {
    "json": judge_by_json,
    "logprob": judge_by_logprob,
    "rubric": judge_by_rubric,
}
