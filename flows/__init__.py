"""The flows and their recipes. Each is imported on first use, so one doesn't slow another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenkiln.flows.catalog import FLOWS

if TYPE_CHECKING:
    from tokenkiln.flows.pretraining import PretrainRecipe as PretrainRecipe
    from tokenkiln.flows.pretraining import pretrain as pretrain
    from tokenkiln.recipes import RunOptions as RunOptions
    from tokenkiln.summary import Summary as Summary

_HOMES = {"RunOptions": "tokenkiln.recipes", "Summary": "tokenkiln.summary"} | {
    name: entry.module for entry in FLOWS.values() for name in (entry.function, entry.recipe)
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
