"""How a run tells whoever started it about its progress."""

import sys
from collections.abc import Callable
from contextvars import ContextVar


class Progress:
    """Shows no progress by default. The command line puts its bars in `listener`."""

    def begin(self, stage: str, tasks: int, size: int) -> None:
        """A batch of tasks starts. `size` is their bytes, or 0 if those aren't known."""

    def advance(self, stage: str, size: int, was_cached: bool) -> None:
        """One of them has finished."""

    def say(self, message: str) -> None:
        """Something that can't wait for the run's end, such as why it is standing still."""
        print(message, file=sys.stderr)


listener: ContextVar[Progress] = ContextVar("listener", default=Progress())  # noqa: B039


forecasts: ContextVar[list[str] | None] = ContextVar("forecasts", default=None)
"""Set while a flow is being planned."""


def foretell(line: Callable[[], str | None]) -> None:
    """Call it in the flow's process, before the work that it describes. A run ignores it."""
    if (lines := forecasts.get()) is not None and (text := line()) and text not in lines:
        lines.append(text)
