"""What each asset declares. `rlaif_assets.run` stores its result, and `rlaif_assets.assets` shows it to Dagster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pandera.pandas import DataFrameSchema

from rlaif_assets.store.results import Result
from rlaif_core.checks import Finding

if TYPE_CHECKING:
    from rlaif_assets.run import Run


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    blocking: bool = False


@dataclass(frozen=True)
class Built:
    """What a stage reports beside the files that it wrote."""

    computed: int
    reused: int = 0
    figures: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    findings: dict[Check, Finding] = field(default_factory=dict)
    plots: dict[str, str] = field(default_factory=dict)  # as text


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    """A subclass's docstring is its asset's description, and its fields that hold stages are its inputs."""

    round: int = field(default=1, kw_only=True)

    name: ClassVar[str]
    schema: ClassVar[DataFrameSchema]
    table: ClassVar[str | None] = None  # for an asset that is a folder, the table in it that has `schema`
    checks: ClassVar[tuple[Check, ...]] = ()
    files: ClassVar[dict[str, str]] = {}  # further paths for the metadata
    version: ClassVar[int] = 1  # raise it when a change to the code changes the result

    @property
    def label(self) -> str:
        """The asset's key within its experiment."""
        return self.name if self.round == 1 else f"round_{self.round}/{self.name}"

    @property
    def inputs(self) -> list["Stage"]:
        return list(dict.fromkeys(value for value in vars(self).values() if isinstance(value, Stage)))

    @abstractmethod
    def recipe(self, run: "Run") -> dict[str, Any]:
        """All that decides the result besides its inputs, and nothing else. It needs no upstream result."""

    def input_versions(self, run: "Run") -> list[str]:
        return [run.result(stage).data_version for stage in self.inputs]

    @abstractmethod
    def build(self, run: "Run", folder: Path) -> Built:
        """Write the result's files into `folder`."""

    def is_settled(self, run: "Run", result: Result) -> bool:
        """Whether building a stored result again would give the same."""
        return True

    def preflight(self, run: "Run") -> None:  # noqa: B027
        """Raise what can already be seen to be wrong after the first stage, before the long work between."""
