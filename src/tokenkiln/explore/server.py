"""The pages' server. It only reads, and answers only requests that carry its token."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from threading import Lock
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from tokenkiln.ask.tables import Tables
from tokenkiln.base.errors import RecipeError, TokenkilnError
from tokenkiln.explore.address import Address
from tokenkiln.explore.cuts import effect_page, measure_page
from tokenkiln.explore.listing import list_page
from tokenkiln.explore.output import Output
from tokenkiln.explore.row import row_page
from tokenkiln.report.templates import environment

Page = Callable[[Output, Address], dict[str, Any]]
_PAGES: dict[str, tuple[str, Page]] = {
    "": ("list.html", list_page),
    "row": ("row.html", row_page),
    "measure": ("measure.html", measure_page),
    "effect": ("effect.html", effect_page),
}
_FILES = {
    "report.css": ("tokenkiln.report", "style.css", "text/css"),
    "style.css": ("tokenkiln.explore", "style.css", "text/css"),
    "cut.js": ("tokenkiln.explore", "cut.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; "
        "style-src-attr 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # or the browser's disk would hold a copy of the rows
}


class Explorer:
    """An application. It opens the output anew after a run has replaced it."""

    def __init__(self, open_tables: Callable[[], Tables]) -> None:
        self.token = secrets.token_urlsafe(24)
        self._open_tables, self._lock = open_tables, Lock()
        self._output = Output(open_tables())
        self._templates = environment("tokenkiln.explore")
        routes = [Route(f"/{path}", self._page) for path in _PAGES]
        routes += [Route(f"/{path}", _file) for path in _FILES]
        guard = Middleware(BaseHTTPMiddleware, dispatch=self._guard)
        self.application = Starlette(routes=routes, middleware=[guard])

    def close(self) -> None:
        self._output.tables.close()

    async def _guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        # In the address, since a cookie would also go to every other port of this machine.
        given = request.query_params.get("token", "")
        if secrets.compare_digest(given.encode(), self.token.encode()):
            response = await answer(request)
        else:
            response = PlainTextResponse("Open the address that `tokenkiln explore` printed.", 403)
        response.headers.update(_HEADERS)
        return response

    def _page(self, request: Request) -> Response:
        address = Address.of(request.url.path[1:], request.query_params)
        (template, page), status = _PAGES[address.path], 200
        with self._lock:
            try:
                if self._output.is_replaced():
                    earlier, self._output = self._output, Output(self._open_tables())
                    earlier.tables.close()
                facts = page(self._output, address)
            except TokenkilnError as error:
                template, facts, status = "error.html", {"error": str(error)}, 400
            facts |= {"output": self._output, "here": address}
            return HTMLResponse(self._templates.get_template(template).render(facts), status)


def _file(request: Request) -> Response:
    package, name, kind = _FILES[request.url.path[1:]]
    return Response((files(package) / name).read_bytes(), media_type=kind)


def serve(explorer: Explorer, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C. Port 0 is any free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RecipeError(f"--port {port}: {error.strerror}. Omit it for a free port.") from None
    config = uvicorn.Config(
        explorer.application, log_level="error", lifespan="off", timeout_graceful_shutdown=1
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files go too
    with listener, suppress(KeyboardInterrupt):
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={explorer.token}")
        uvicorn.Server(config).run([listener])
