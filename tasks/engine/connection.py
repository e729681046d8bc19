"""Which Prefect server a flow talks to, and which runs it is inside."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_CLIENT_CSRF_SUPPORT_ENABLED,
    PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED,
    get_current_settings,
    temporary_settings,
)

from tokenkiln.base.progress import listener
from tokenkiln.base.proxies import exempt_loopback
from tokenkiln.server.internals import flush_reports
from tokenkiln.server.local import is_local_api, running_server, tracked_run, use_server
from tokenkiln.server.watchdog import kept_running

_is_connected = ContextVar("is_connected", default=False)
_enclosing: ContextVar[tuple[FlowRun, ...]] = ContextVar("enclosing_runs", default=())


@contextmanager
def connected(on_loss: Callable[[str], None] | None = None) -> Iterator[None]:
    """Use the server of PREFECT_API_URL, a profile or an enclosing flow; else the local one.

    The local one is started again if it stops. If that fails, `on_loss` is told why.
    """
    exempt_loopback()
    url = get_current_settings().api.url
    if _is_connected.get() or FlowRunContext.get() or (url and not is_local_api(url)):
        yield
        return
    with use_server() as server, kept_running(server, on_loss or listener.get().say):
        environment, token = server.client_environment, _is_connected.set(True)
        settings: dict[Any, Any] = {
            **{each: environment[each.name] for each in (PREFECT_API_URL, PREFECT_API_AUTH_STRING)},
            # Each would cost every client a round trip, to learn what we know of our own server.
            PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False,
            PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        }
        try:
            with temporary_settings(settings):
                yield
        finally:
            _is_connected.reset(token)
            flush_reports()


@contextmanager
def watched_run() -> Iterator[None]:
    """On the local server, a run that is killed shows as Crashed, not as Running for ever."""
    context, runs = FlowRunContext.get(), _enclosing.get()
    if not context or not context.flow_run or context.flow_run.id in (run.id for run in runs):
        yield
        return
    token, server = _enclosing.set((*runs, context.flow_run)), running_server()
    try:
        if server and get_current_settings().api.url == server.api_url:
            with tracked_run(str(context.flow_run.id)):
                yield
        else:
            yield
    finally:
        _enclosing.reset(token)


def outer_runs() -> tuple[FlowRun, ...]:
    """The pipeline that this run is a part of, if any."""
    return _enclosing.get()[:-1]


def is_scheduled() -> bool:
    """Whether a schedule began this run, or the pipeline that it is a part of."""
    this_run = context.flow_run if (context := FlowRunContext.get()) else None
    return any(run and run.auto_scheduled for run in (*_enclosing.get(), this_run))


def is_being_cancelled(*, of_deployment: bool) -> bool:
    """Whether Cancel was pressed on this run or one around it, of a deployment's or of the others.

    Whatever started a deployment's run also stops it, with a signal. Other runs have to ask.
    """
    context: Any = FlowRunContext.get()
    runs = [run for run in _enclosing.get() if bool(run.deployment_id) == of_deployment]
    states = (context.client.read_flow_run(run.id).state for run in runs)
    return any(state.is_cancelling() or state.is_cancelled() for state in states)
