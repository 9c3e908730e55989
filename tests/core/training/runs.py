"""Set up a training run on a tiny model."""

from rlaif_core import schemas
from rlaif_core.engines.pinning import pin
from rlaif_core.engines.scoring import log_probabilities
from rlaif_core.messages import as_dicts, as_messages
from rlaif_core.settings import ComputeSettings, PolicySettings, TrainSettings
from rlaif_core.training.groups import group_by_prompt
from rlaif_core.training.policy import load_trainable
from rlaif_core.training.team import Team
from rlaif_core.training.trainer import Trainer

PAIRS = [
    ("Late parcel", "Sorry!", "Wait."),
    ("Late parcel", "Sorry!", "Go away"),
    ("Late parcel", "Wait.", "Go away"),
    ("Refund?", "Yes, $4", "No"),
    ("It broke", "We will fix it", "We will not"),
]


def preferences(pairs=PAIRS, **columns):
    usual = {"weight": 1.0, "disagreement": False, "chosen_finished": True, "rejected_finished": True}
    rows = [{"prompt": as_dicts(as_messages(p)), "chosen": c, "rejected": r} | usual for p, c, r in pairs]
    return schemas.table(schemas.PREFERENCES, rows).assign(**columns)


class Run:
    def __init__(self, folder, table=None, *, seed=0, device="cpu", dtype="auto", budget=2048, **train):
        settings = TrainSettings(**{"learning_rate": 3e-3, "lora_rank": 4} | train)
        compute = ComputeSettings(device=device, dtype=dtype, token_budget=budget)
        self.policy = load_trainable(pin(str(folder)), PolicySettings(model=str(folder)), settings, compute, seed)
        self.model, table = self.policy.engine.model, preferences() if table is None else table
        self.groups, self.skipped = group_by_prompt(table, self.policy.engine.continuation)
        self.replies = [reply for group in self.groups for reply in group.replies]
        self.trainer = Trainer(self.policy, self.groups, settings, seed, Team())

    def train(self):
        list(self.trainer.score_reference())
        list(self.trainer.train())
        return self

    @property
    def losses(self):
        return [step["loss"] for step in self.trainer.history]

    def scores(self):
        return log_probabilities(self.model, self.replies, 2048).detach()

    def gradients(self):
        return {name: value.grad for name, value in self.model.named_parameters() if value.requires_grad}
