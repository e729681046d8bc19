"""A server with OpenAI's protocol, and the requests that it is sent."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import environ
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import orjson
from pydantic import AfterValidator, Field, field_validator

from tokenkiln.base.errors import RecipeError, TokenkilnError, require_extra
from tokenkiln.base.settings import Settings
from tokenkiln.store.files import FileRef, digest_bytes

REQUESTS, KEY = "requests.jsonl", "OPENAI_API_KEY"
PATIENCE_SECONDS = 240
"""How long a run goes on without an answer."""
_AZURES_VERSION = "api-version"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_OURS = {"model", "messages", "n", "stream"}
_BOOLEANS = {"true": True, "false": False}


def checked_address(address: str) -> str:
    if address.startswith("block://"):
        return address
    parts = urlsplit(address := address.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give the server's URL, such as http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc or parse_qs(parts.query).keys() - {_AZURES_VERSION}:
        raise ValueError(
            f"this URL holds credentials, or a query other than {_AZURES_VERSION}. "
            f"Put the key in {KEY}."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=path or "/v1").geturl()


Address = Annotated[str, AfterValidator(checked_address)]


class AskingSettings(Settings):
    """How a server is asked. Of these, only `extra_body` is part of an answer's digest."""

    extra_body: dict[str, Any] | str = Field(
        {}, title="Extra body", description="Further keys of each request to the endpoint."
    )
    concurrency: int = Field(
        256,
        ge=1,
        le=8192,
        title="Concurrency",
        description="The most requests in flight to the endpoint; fewer while it asks for that.",
    )
    timeout_seconds: float = Field(
        600,
        gt=0,
        title="Timeout",
        description="How long to wait for an answer. It doubles each time that it passes.",
    )
    retry_rejected: bool = Field(
        False,
        title="Retry rejected requests",
        description="Send again what the endpoint rejected, as after giving it a longer context.",
    )

    @field_validator("extra_body")
    @classmethod
    def _adds_keys(cls, given: dict[str, Any] | str) -> dict[str, Any] | str:
        extra_keys(given)
        return given

    def server(self, address: str, model: str) -> "Server":
        require_extra("models", "openai", "aiohttp", "jsonschema")
        return Server(address, model, self.concurrency, self.timeout_seconds, self.retry_rejected)


@dataclass(frozen=True)
class Server:
    address: str
    model: str
    concurrency: int
    timeout_seconds: float
    retry_rejected: bool
    optional: tuple[str, ...] = ("max_tokens", "seed")
    """The keys that are left out or renamed, if the server names them as it refuses a request."""
    weights: str | None = None
    """A digest of what it says of the model, once it has been asked."""

    @property
    def is_local(self) -> bool:
        return urlsplit(self.address).hostname in _LOOPBACK

    @property
    def key(self) -> str:
        key = environ.get(KEY, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise RecipeError(f"{KEY} holds a line break or a non-ASCII character. Copy it again.")
        return key or "none"

    @property
    def headers(self) -> dict[str, str]:
        azures = {"api-key": self.key} if _AZURES_VERSION in self.address else {}
        return {"Authorization": f"Bearer {self.key}", **azures}

    def refused_key(self) -> RecipeError:
        """Without the server's words, which may quote part of the key."""
        what = f"the key in {KEY}" if environ.get(KEY) else f"requests: {KEY} is not set"
        return RecipeError(f"The server at {self.address} refuses {what}. Set it to a valid key.")

    def stopped(self, problem: str, words: str) -> TokenkilnError:
        return TokenkilnError(
            f"The server at {self.address} {problem} ({words}). Check it and `endpoint`, then run "
            "again: the answers so far are stored."
        )

    def url(self, path: str) -> str:
        base, mark, query = self.address.partition("?")
        return f"{base}/{path}{mark}{query}"


class Request(NamedTuple):
    digest: str
    body: bytes

    @classmethod
    def of(cls, body: dict[str, Any], sample: int = 0) -> "Request":
        """Only the top keys are sorted: the order of a schema's properties shapes the answer."""
        data = orjson.dumps(dict(sorted(body.items())))
        return cls(digest_bytes(b"%d %s" % (sample, data)), data)

    def probe(self) -> "Request":
        """The same settings with a trivial prompt, which shows whether the server works."""
        prompt = f"This is test {uuid4().int % 10**8} of the connection. Give a very short reply."
        return self.of(
            orjson.loads(self.body) | {"messages": [{"role": "user", "content": prompt}]}
        )

    @property
    def line(self) -> bytes:
        return b"%s %s\n" % (self.digest.encode(), self.body)


def read_requests(files: Sequence[FileRef]) -> Iterator[Request]:
    for file in files:
        with file.path.open("rb") as lines:
            for line in lines:
                digest, _, body = line.rstrip(b"\n").partition(b" ")
                yield Request(digest.decode(), body)


def mapping_in(given: dict[str, Any] | str, with_types: Callable[[Any], Any]) -> dict[str, Any]:
    """JSON text has its own types, where YAML's scalars arrive without."""
    try:
        value = orjson.loads(given) if isinstance(given, str) else with_types(given)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"give a mapping, or JSON text ({error}).") from None
    if not isinstance(value, dict):
        raise ValueError("give a mapping, or a JSON object.")
    return value


def extra_keys(given: dict[str, Any] | str) -> dict[str, Any]:
    keys = mapping_in(given, typed)
    if taken := _OURS.intersection(keys):
        raise ValueError(f"tokenkiln sets '{min(taken)}' itself. For `n`, use `samples`.")
    return keys


def typed(value: Any) -> Any:
    """A recipe's scalars are text. Those that spell a number or a boolean become one."""
    if isinstance(value, dict):
        return {key: typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    if not isinstance(value, str):
        return value
    return orjson.loads(value) if _NUMBER.fullmatch(value) else _BOOLEANS.get(value.lower(), value)
