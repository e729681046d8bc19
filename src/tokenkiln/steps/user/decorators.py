"""Marking a function as a step. It stays the plain function that it was."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["rewrite", "annotate", "keep", "expand"]
_MARK = "tokenkiln_step"


@dataclass(frozen=True)
class Mark:
    kind: Kind
    reads: tuple[str, ...] | None = None
    files: tuple[str, ...] = ()


def mark_of(function: object) -> Mark | None:
    function = function.func if isinstance(function, partial) else function
    mark = getattr(function, _MARK, None)
    return mark if isinstance(mark, Mark) else None


class _Decorator:
    """`reads` names the only columns that the function gets, and `files` the data that it reads."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: Function, /) -> Function: ...

    @overload
    def __call__(
        self, /, *, reads: Sequence[str] | None = None, files: Sequence[str] = ()
    ) -> Callable[[Function], Function]: ...

    def __call__(
        self,
        function: Any = None,
        /,
        *,
        reads: Sequence[str] | None = None,
        files: Sequence[str] = (),
    ) -> Any:
        mark = Mark(self._kind, None if reads is None else _names(reads), _names(files))

        def marked(target: Function) -> Function:
            setattr(target, _MARK, mark)
            return target

        return marked if function is None else marked(function)


def _names(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


rewrite = _Decorator("rewrite")
"""The function returns the row's new text, or a mapping of replaced columns."""
annotate = _Decorator("annotate")
"""The function returns a mapping of new columns."""
keep = _Decorator("keep")
"""The function returns whether the row stays. Its name is the reason for a drop."""
expand = _Decorator("expand")
"""The function yields the rows that take this one's place."""
