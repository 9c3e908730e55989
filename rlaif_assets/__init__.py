"""Dagster assets, the store and the `rlaif` command: everything that runs the method."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlaif_assets.definitions import build_definitions

__all__ = ["build_definitions"]


def __getattr__(name: str) -> object:
    """Dagster is imported on first use, so that the command starts without it."""
    if name == "build_definitions":
        from rlaif_assets.definitions import build_definitions

        return build_definitions
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
