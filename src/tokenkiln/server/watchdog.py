"""Starting the local server again when it stops under a run that needs it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.server.local import LocalServer, ready_server, running_server, state_folder

_POLL_SECONDS = 0.25


@contextmanager
def kept_running(server: LocalServer, on_loss: Callable[[str], None]) -> Iterator[None]:
    """Prefect's clients retry for long enough to find it back at its address."""
    is_over = threading.Event()
    threading.Thread(target=_watch, args=(server, is_over, on_loss), daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _watch(server: LocalServer, is_over: threading.Event, on_loss: Callable[[str], None]) -> None:
    while not is_over.wait(_POLL_SECONDS):
        if running_server() != server and (problem := _start_again(server)):
            on_loss(
                f"The local Prefect server stopped during the run, and {problem} "
                "Run the same command again: finished work is kept."
            )
            return


def _start_again(server: LocalServer) -> str | None:
    if not (state_folder() / "credentials").exists():
        return f"{state_folder()} was deleted."
    print("The local Prefect server stopped, and is needed. Starting it again.", file=sys.stderr)
    try:
        return None if ready_server() == server else "another program has taken its port."
    except (TokenkilnError, OSError) as error:
        return f"it doesn't start again. {error}"
