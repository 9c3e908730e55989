"""A run's calls to servers: what identifies a served model, and what the calls used."""

from functools import partial
from typing import TYPE_CHECKING, Any

from rlaif_assets import clock
from rlaif_core.protocols import CandidateSampler, Judge
from rlaif_core.settings import JudgeSettings, PolicySettings, SamplingSettings

if TYPE_CHECKING:
    from rlaif_core.served.server import Server

Served = PolicySettings | JudgeSettings
COUNTS = ("calls", "prompt_tokens", "completion_tokens")


def served_identity(served: Served) -> dict[str, str | None]:
    """A server's weights cannot be pinned, so `revision` is the user's label for them."""
    return {"model": served.served_name or served.model, "revision": served.revision, "endpoint": served.endpoint}


def served_recipe(served: Served) -> dict[str, Any]:
    return {"model": served_identity(served), **served.model_dump(include={"extra_body", "chat_template_kwargs"})}


class Servers:
    def __init__(self) -> None:
        self._opened: list[Server] = []
        self._checked: list[Served] = []

    def check(self, served: Served) -> None:
        if served.endpoint and served not in self._checked:
            _connect(served).check()
            self._checked.append(served)

    def sampler(self, policy: PolicySettings, sampling: SamplingSettings) -> CandidateSampler:
        server = self._open(policy)
        from rlaif_core.served.sampler import sample_on

        return partial(sample_on, server, sampling)

    def judge(self, judge: JudgeSettings) -> Judge:
        server = self._open(judge)
        from rlaif_core.served.judge import judge_on

        return partial(judge_on, server, judge)

    def take_usage(self) -> dict[str, Any]:
        """What the servers have counted since this was last asked."""
        servers, self._opened = self._opened, []
        return {name: sum(getattr(server.usage, name) for server in servers) for name in COUNTS} | {
            "asked_for": sorted({server.name for server in servers}),
            "answered_by": sorted({model for server in servers for model in server.usage.models}),
            "refused_fields": sorted({name for server in servers for name in server.dialect.refused}),
        }

    def _open(self, served: Served) -> "Server":
        self._opened.append(_connect(served))
        return self._opened[-1]


def _connect(served: Served) -> "Server":
    with clock.paused():
        from rlaif_core.served.server import Server

    return Server(served)
