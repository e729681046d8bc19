"""Which model a server means by a name. Only the same model's answers are shared."""

import socket
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx

from tokenkiln.base.credentials import masked
from tokenkiln.models.endpoint import PATIENCE_SECONDS, Server
from tokenkiln.store.answers import Answers
from tokenkiln.store.files import digest_json

_NOTHING_SAID = "a name"
_DETAILS = {"llamacpp": "props", "sglang": "get_model_info", "library": "api/tags"}
"""Where a server tells more than in its list of models, by what that list names as the owner."""
_TELLING = ("root", "parent", "digest", "model_path", "weight_version", "n_params", "size")


def describe(server: Server) -> str | None:
    """A digest of what the server says of the model's weights. None if it isn't up."""
    with suppress(httpx.HTTPError):
        return _describe(server)
    return None


def await_server(server: Server) -> None:
    """One that replies may be loading its model. One that doesn't gets only a moment."""
    started = time.monotonic()
    while True:
        try:
            _describe(server)
            return
        except httpx.HTTPError as error:
            reply = getattr(error, "response", None)
            if reply is not None and reply.status_code == 401:
                raise server.refused_key() from None
            if time.monotonic() - started > (2 if reply is None else PATIENCE_SECONDS):
                words = error if reply is None else f"HTTP {reply.status_code}: {reply.text:.400}"
                raise server.stopped("can't be reached", masked(str(words))) from None
            time.sleep(0.5)


def _describe(server: Server) -> str:
    with httpx.Client(headers=server.headers, timeout=20, trust_env=not server.is_local) as client:
        listed = _listed(_get(client, server.url("models")).get("data"), "id", server.model)
        said = [listed, listed.get("meta") or {}]
        if path := _DETAILS.get(str(listed.get("owned_by"))):
            root = server.address.partition("?")[0].removesuffix("/v1")
            details = _get(client, f"{root}/{path}")
            said += [details, _listed(details.get("models"), "name", listed.get("id"))]
    facts = {key: answer[key] for answer in said for key in _TELLING if answer.get(key)}
    facts = {key: value for key, value in facts.items() if value != server.model}
    return digest_json(facts) if facts else _NOTHING_SAID


def identify(server: Server, answers: Answers) -> tuple[Server, Answers, bool]:
    """The server with its `weights`, the answers of that model, and whether it is a further one.

    The models that have had one name are numbered. The first has the answers of releases that
    didn't tell them apart. A server that isn't up has the model that it last had, or else one
    with no answers yet.
    """
    model: dict[str, Any]
    known, weights = answers.models(server.model), _describe_once_loaded(server)
    here = [model for model in known if server.address in model["addresses"]]
    if weights is None:
        model = here[0] if here else {"number": len(known)}
    else:
        same = [model for model in known if model["weights"] == weights]
        if weights == _NOTHING_SAID:  # while the earlier server is still there, this is another
            same = [model for model in same if model in here] or [
                model for model in same if not any(map(_is_listening, model["addresses"]))
            ]
        model = same[0] if same else {"number": len(known), "weights": weights, "addresses": []}
        if model not in here:
            for model_here in here:
                model_here["addresses"].remove(server.address)
            model["addresses"].append(server.address)
            answers.put_models(server.model, known if same else [*known, model])
    is_further = bool(known and weights) and model["number"] == len(known)
    return replace(server, weights=weights), replace(answers, model=model["number"]), is_further


def _describe_once_loaded(server: Server) -> str | None:
    """A server that is still loading may be loading other weights than it last had."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return _describe(server)
        except httpx.HTTPError as error:
            reply = getattr(error, "response", None)
            if reply is None or reply.status_code != 503 or time.monotonic() > deadline:
                return None
            time.sleep(0.5)


def _get(client: httpx.Client, url: str) -> dict[str, Any]:
    """Empty if the server has no such page."""
    reply = client.get(url)
    if reply.status_code in (401, 429, 502, 503, 504):
        reply.raise_for_status()
    with suppress(ValueError):
        if reply.is_success and isinstance(value := reply.json(), dict):
            return value
    return {}


def _listed(models: Any, key: str, name: object) -> dict[str, Any]:
    """A server with one model takes any name for it."""
    listed = (
        [model for model in models if isinstance(model, dict)] if isinstance(models, list) else []
    )
    named = [model for model in listed if model.get(key) in (name, f"{name}:latest")]
    return (named or (listed if len(listed) == 1 else [{}]))[0]


def _is_listening(address: str) -> bool:
    """It is sent nothing, since the key at hand may not be its own."""
    parts = urlsplit(address)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    with suppress(OSError), socket.create_connection((parts.hostname, port), timeout=2):
        return True
    return False
