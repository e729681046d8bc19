"""The local server's process: Prefect's own application, and a watch that ends it when idle."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

import orjson
import uvicorn
from uvicorn.importer import import_from_string

from tokenkiln.server.local import running_server, state_folder
from tokenkiln.store.locks import is_held, locked

_IDLE_SECONDS = 1800
_AFTER_A_KILL = {"RUNNING": "CRASHED", "CANCELLING": "CANCELLED"}


class _Watched:
    """Notes the time of each request, so that someone reading the UI keeps the server up."""

    def __init__(self, application: Any) -> None:
        self.application, self.last_used = application, time.monotonic()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self.last_used = time.monotonic()
        await self.application(scope, receive, send)


def _mark_killed_runs() -> None:
    for marker in (state_folder() / "runs").glob("*"):
        has_settled = marker.exists() and time.time() - marker.stat().st_mtime > 1
        if has_settled and not is_held(marker) and marker.exists() and (server := running_server()):
            status, run = server.exchange("GET", f"/flow_runs/{marker.name}")
            # `serve` may have seen the kill first, and someone may have pressed Retry since.
            if status == 200 and (end := _AFTER_A_KILL.get(orjson.loads(run)["state_type"])):
                change = {
                    "state": {"type": end, "message": "Its process was killed."},
                    "force": True,
                }
                status = server.request("POST", f"/flow_runs/{marker.name}/set_state", change)
            if 0 < status < 500:
                marker.unlink(missing_ok=True)


def _watch(application: _Watched, server: uvicorn.Server) -> None:
    folder = state_folder()
    idle_seconds = float(os.environ.get("TOKENKILN_SERVER_IDLE_SECONDS") or _IDLE_SECONDS)
    while (folder / "alive.lock").exists():
        time.sleep(1)
        try:
            _mark_killed_runs()
            if is_held(folder / "clients.lock") or not server.started:
                application.last_used = time.monotonic()
            elif time.monotonic() - application.last_used > idle_seconds:
                # Held until this process ends, so that a new run waits and then starts another.
                with locked(folder / "start.lock", wait=False):
                    if not is_held(folder / "clients.lock"):
                        _exit(server)
        except OSError:
            continue
    _exit(server)


def _exit(server: uvicorn.Server) -> None:
    server.should_exit = True
    time.sleep(30)
    os.kill(os.getpid(), signal.SIGKILL)


def _keep_tasks_out_of_the_event_feed() -> None:
    """A task's states are recorded anyway. Storing them as events too costs more than that does.

    Prefect has no setting for this. If a release moves the function, the server is only slower.
    """
    with suppress(ImportError, AttributeError):
        persister: Any = import_module("prefect.server.events.services.event_persister")
        write_events = persister.write_events

        async def write_the_others(*, events: list[Any], **rest: Any) -> None:
            others = [each for each in events if not each.event.startswith("prefect.task-run.")]
            await write_events(events=others, **rest)

        persister.write_events = write_the_others


def main() -> None:
    gc.disable()  # starting makes millions of objects that live for good
    create_app = import_from_string("prefect.server.api.server:create_app")
    application = _Watched(create_app(final=True))
    _keep_tasks_out_of_the_event_feed()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    config = uvicorn.Config(
        application,
        log_level="warning",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=3,
        ws_per_message_deflate=False,  # on loopback, compressing each event only costs time
    )
    server = uvicorn.Server(config)
    threading.Thread(target=_watch, args=(application, server), daemon=True).start()
    server.run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
    os._exit(0)  # the database driver's threads would hold the process open


if __name__ == "__main__":
    main()
