"""How a run tells whoever started it about its progress."""

from contextvars import ContextVar


class Progress:
    """Hears nothing by default. The command line puts its bars in `listener`."""

    def begin(self, stage: str, tasks: int, size: int) -> None:
        """A batch of tasks starts. `size` is their bytes, or 0 if those aren't known."""

    def advance(self, stage: str, size: int, was_cached: bool) -> None:
        """One of them has finished."""


listener: ContextVar[Progress] = ContextVar("listener", default=Progress())  # noqa: B039
