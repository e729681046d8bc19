"""Training data for language models, prepared by cached, resumable Prefect flows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tokenkiln.base.errors import DataError, RecipeError, TokenkilnError
from tokenkiln.base.version import VERSION

if TYPE_CHECKING:
    from os import PathLike

    from tokenkiln.api.calls import diff, plan, run, try_recipe
    from tokenkiln.ask.dataset import AskableDataset

__version__ = VERSION
__all__ = [
    "DataError",
    "RecipeError",
    "TokenkilnError",
    "diff",
    "open",
    "plan",
    "run",
    "try_recipe",
]


def open(path: str | PathLike[str]) -> AskableDataset:
    """Open a prepared data set: a mapping from split name to memory-mapped records."""
    from tokenkiln.ask.dataset import open_askable

    return open_askable(path)


def __getattr__(name: str) -> Any:
    """The others are imported on first use, so that a trainer loads none of what they need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tokenkiln.api import calls

    return getattr(calls, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
