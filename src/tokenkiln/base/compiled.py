"""Compiling a loop with numba. Importing it takes half a second, so do that inside a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    try:
        return cast(_Function, njit(function, cache=True))
    except RuntimeError:  # neither this folder nor the user's cache is writable
        return cast(_Function, njit(function))
