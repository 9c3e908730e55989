"""The asset graph."""

from rlaif_assets.stages.candidates import Candidates
from rlaif_assets.stages.dpo_checkpoint import DpoCheckpoint
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.raw_verdicts import RawVerdicts
from rlaif_assets.stages.resolved_pairs import ResolvedPairs
from rlaif_assets.stages.stage import Stage
from rlaif_assets.stages.win_rate_eval import WinRateEval
from rlaif_core.errors import InputError


def pipeline(until: str | None = None) -> list[Stage]:
    prompts = Prompts()
    candidates = Candidates(prompts)
    verdicts = RawVerdicts(prompts, candidates)
    pairs = ResolvedPairs(prompts, candidates, verdicts)
    checkpoint = DpoCheckpoint(pairs)
    stages = [prompts, candidates, verdicts, pairs, checkpoint, WinRateEval(prompts, pairs, checkpoint)]
    names = [stage.name for stage in stages]
    if until is not None and until not in names:
        raise InputError(f"There is no asset {until!r}. The assets are {', '.join(names)}.")
    return stages[: names.index(until) + 1] if until else stages
