"""All that reaches past Prefect's public interface. tests/test_prefect_internals.py guards it.

Each function imports what it needs, since the client's side and the server's cost seconds each.
What only buys speed or a nicety is done without, once Prefect has moved the name that it needs.
"""

import asyncio
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

_moved = suppress(ImportError, AttributeError)


def forget_task(runner: Any, future: Any, result: object) -> None:
    """Prefect would keep three things for each finished task, until the run ends."""
    from prefect.context import FlowRunContext

    if (context := FlowRunContext.get()) and context.flow_run:
        with _moved:
            context.run_results.pop(id(result), None)
            context.task_run_assets.pop(future.task_run_id, None)
            runner._cancel_events.pop(future.task_run_id, None)


def flush_reports() -> None:
    """Wait until the server has this process's task states and logs."""

    def drain() -> None:
        with _moved:
            import_module("prefect.logging.handlers").APILogWorker.drain_all()
            import_module("prefect.events.worker").EventsWorker.drain_all()

    # Inside an event loop, as in Jupyter, each would return a coroutine and wait for nothing.
    (thread := threading.Thread(target=drain)).start()
    thread.join()


def end_log_as_cancelled() -> None:
    """The engine's last line names the state that it last saw, which would be Running.

    The server is left to whatever sent the signal, which sets Cancelled once this process is gone.
    """
    from prefect.context import FlowRunContext
    from prefect.states import Cancelled

    if (context := FlowRunContext.get()) and context.flow_run and context.flow_run.deployment_id:
        context.flow_run.state = Cancelled()


def server_application() -> Any:
    """Prefect's API, UI and services, as one ASGI application."""

    async def write_the_others(*given: Any, **rest: Any) -> None:
        """A task's states are recorded anyway. Storing them as events too costs more than that."""
        with _moved:
            if events := rest.get("events"):
                rest["events"] = [e for e in events if not e.event.startswith("prefect.task-run.")]
        await write_events(*given, **rest)

    with _moved:
        persister: Any = import_module("prefect.server.events.services.event_persister")
        write_events, persister.write_events = persister.write_events, write_the_others
    return import_module("prefect.server.api.server").create_app()


async def register_prefects_blocks() -> None:
    """Fill the UI's catalog of blocks, which the server would do before it answers anyone."""
    with _moved:
        database = import_module("prefect.server.database").provide_database_interface()
        registration = import_module("prefect.server.models.block_registration")
        async with await database.session() as session:
            await registration.run_block_auto_registration(session=session)


def migrate_database() -> None:
    """Run Prefect's migrations on the database of PREFECT_HOME."""
    asyncio.run(import_module("prefect.server.database").provide_database_interface().create_db())
