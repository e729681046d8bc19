"""Changing settings at any depth of a recipe: in its sources, its steps and theirs."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

Value = TypeVar("Value")


def rewritten(value: Value, change: Callable[[BaseModel, str, str], str]) -> Value:
    """A copy in which each text is what `change(its model, its key, the text)` returns."""

    def visit(setting: Any, owner: Any, key: str) -> Any:
        if isinstance(setting, str):
            return change(owner, key, setting)
        if isinstance(setting, list):
            return [visit(each, owner, key) for each in setting]
        if isinstance(setting, BaseModel):
            updates = {
                name: new for name, old in setting if (new := visit(old, setting, name)) != old
            }
            return setting.model_copy(update=updates) if updates else setting
        return setting

    return visit(value, None, "")  # type: ignore[no-any-return]
