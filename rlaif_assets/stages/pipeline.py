"""The asset graph. Rounds cannot be partitions, which would form a cycle, so they are unrolled."""

from rlaif_assets.stages.candidates import Candidates
from rlaif_assets.stages.dpo_checkpoint import DpoCheckpoint
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.raw_verdicts import RawVerdicts
from rlaif_assets.stages.resolved_pairs import ResolvedPairs
from rlaif_assets.stages.stage import Stage
from rlaif_assets.stages.win_rate_eval import WinRateEval
from rlaif_core.errors import InputError


def evaluations(rounds: int) -> list[WinRateEval]:
    """Each round's last stage, from which the others can be reached."""
    prompts = Prompts()
    found: list[WinRateEval] = []
    for number in range(1, rounds + 1):
        previous = found[-1] if found else None
        start = previous.checkpoint if previous else None
        candidates = Candidates(prompts, start, previous, round=number)
        verdicts = RawVerdicts(prompts, candidates, round=number)
        pairs = ResolvedPairs(prompts, candidates, verdicts, round=number)
        checkpoint = DpoCheckpoint(pairs, start, round=number)
        heldout_pairs = found[0].pairs if found else pairs
        found.append(WinRateEval(prompts, verdicts, pairs, heldout_pairs, checkpoint, previous, round=number))
    return found


def pipeline(rounds: int = 1, until: str | None = None) -> list[Stage]:
    stages: list[Stage] = []
    for last in evaluations(rounds):
        stages += [last.prompts] * (not stages)
        stages += [last.pairs.candidates, last.verdicts, last.pairs, last.checkpoint, last]
    labels = [stage.label for stage in stages]
    if until is not None and until not in labels:
        raise InputError(f"There is no asset {until!r}. The assets are {', '.join(labels)}.")
    return stages[: labels.index(until) + 1] if until else stages
