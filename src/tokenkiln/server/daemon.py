"""The local server's process: Prefect's own application, and a watch that ends it when idle."""

import asyncio
import gc
import os
import random
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import orjson
import uvicorn

from tokenkiln.server.database import create_database
from tokenkiln.server.internals import register_prefects_blocks, server_application
from tokenkiln.server.local import running_server, state_folder
from tokenkiln.store.locks import is_held, locked

_PATIENCE_SECONDS = 30
_UNAVAILABLE = 503

Message = dict[str, Any]


class Retrying:
    """Prefect rolls back a request that meets another's write, and answers 503. Its Python client
    then sleeps for seconds, and its UI gives up, so the request is replayed here instead.
    """

    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: Message, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self.application(scope, receive, send)
            return
        deadline, received = time.monotonic() + _PATIENCE_SECONDS, list[Message]()
        while not await self._attempt(scope, received, receive, send, time.monotonic() > deadline):
            await asyncio.sleep(random.uniform(0.01, 0.2))

    async def _attempt(
        self, scope: Message, received: list[Message], receive: Any, send: Any, is_last: bool
    ) -> bool:
        """False if the answer was a 503, which was held back."""
        replayed, is_refused = list(received), False

        async def replay() -> Message:
            if replayed:
                return replayed.pop(0)
            received.append(message := await receive())
            return message  # type: ignore[no-any-return]

        async def relay(message: Message) -> None:
            nonlocal is_refused
            is_refused |= message.get("status") == _UNAVAILABLE and not is_last
            if not is_refused:
                await send(message)

        try:
            await self.application(dict(scope), replay, relay)
        except Exception:  # Starlette answers an error, and then raises it
            if not is_refused:
                raise
        return not is_refused


_IDLE_SECONDS = 1800
_BLOCKS_DELAY_SECONDS = 12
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


async def _register_blocks(server: uvicorn.Server) -> None:
    """Once for each version of Prefect, and after the run that started the server has begun."""
    marker = state_folder() / f"blocks-{version('prefect')}"
    while not marker.exists():
        await asyncio.sleep(_BLOCKS_DELAY_SECONDS)
        if server.started:
            with suppress(Exception):  # the database was busy, most likely
                await register_prefects_blocks()
                marker.touch()


async def _serve(server: uvicorn.Server, listener: socket.socket) -> None:
    registering = asyncio.create_task(_register_blocks(server))
    await server.serve(sockets=[listener])
    registering.cancel()


def main() -> None:
    gc.disable()  # starting makes millions of objects that live for good
    create_database(state_folder())
    application = _Watched(Retrying(server_application()))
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
    asyncio.run(_serve(server, socket.socket(fileno=int(sys.argv[1]))))
    os._exit(0)  # the database driver's threads would hold the process open


if __name__ == "__main__":
    main()
