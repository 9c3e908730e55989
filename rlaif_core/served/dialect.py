"""Servers differ in the fields that they take, and say so only by refusing a request. Each refusal is learned from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlaif_core.messages import Messages, as_dicts, fold_system, has_system
from rlaif_core.settings import JudgeSettings, PolicySettings

_SIGNS = {  # of what a refusal is about, where that is not the field's own name
    "max_tokens": "max_completion_tokens",
    "response_format": "response_format|json_schema",
    "system": "system (role|messages?)",
}


@dataclass(frozen=True)
class Request:
    messages: Messages
    max_tokens: int
    needed: Mapping[str, object]
    wanted: Mapping[str, object] = field(default_factory=dict)  # left out where the server refuses them


class Dialect:
    def __init__(self, settings: PolicySettings | JudgeSettings) -> None:
        self._settings = settings
        self.refused: set[str] = set()

    def body(self, request: Request) -> dict[str, Any]:
        """`extra_body` has the last word, and a null in it removes a field."""
        settings, turns = self._settings, request.messages
        if "system" in self.refused and has_system(turns):
            turns = fold_system(turns)
        body = {
            "model": settings.served_name or settings.model,
            "messages": as_dicts(turns),
            "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens": request.max_tokens,
            **{name: value for name, value in self._wanted(request).items() if name not in self.refused},
            **request.needed,
        }
        if settings.chat_template_kwargs:
            body["chat_template_kwargs"] = {"enable_thinking": False, **settings.chat_template_kwargs}
        return {name: value for name, value in (body | settings.extra_body).items() if value is not None}

    def learn(self, request: Request, complaint: str, *, fields: bool) -> None:
        """Without `fields`, only a refusal of the system role is believed."""
        names = [*self._wanted(request), "max_tokens"] if fields else []
        for name in names + ["system"] * has_system(request.messages):
            if re.search(rf"\b({_SIGNS.get(name, name)})\b", complaint, re.IGNORECASE):
                self.refused.add(name)

    def _wanted(self, request: Request) -> dict[str, object]:
        """Left alone, a server lets the model think, and applies the penalty of its generation config."""
        return {"chat_template_kwargs": {"enable_thinking": False}, "repetition_penalty": 1.0, **request.wanted}
