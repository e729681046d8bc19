"""Sending one request to a server with OpenAI's protocol."""

import asyncio
from contextlib import suppress
from typing import Any, Self

import orjson

from tokenkiln.base.credentials import masked
from tokenkiln.base.errors import RecipeError, TokenkilnError, suggestion
from tokenkiln.models.endpoint import Request, Server
from tokenkiln.models.replies import (
    Failure,
    Kind,
    cut_prompt,
    failure_of,
    least_tokens,
    outcome_of,
)
from tokenkiln.models.schemas import validator_for
from tokenkiln.models.served_model import describe
from tokenkiln.store.answers import Stored

_LEAST_CONTEXT, _CONTEXT_STEP = 128, 1024
_PADDING = " and so on" * 8


class Client:
    def __init__(self, server: Server) -> None:
        import httpx2
        import openai

        self._server, self.last_words = server, ""
        self._has_answered = self._may_have_restarted = False
        self._refused: set[str] = set()
        """The keys of a request that this server doesn't take."""
        self._validator: Any = None
        self._checking = asyncio.Lock()
        self._client = openai.AsyncOpenAI(
            base_url=server.address.partition("?")[0],
            api_key=server.key,
            default_headers=server.headers,
            max_retries=0,
            # httpx's own pool scans every connection for each request.
            http_client=openai.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=server.concurrency, keepalive_expiry=4),
                trust_env=not server.is_local,
            ),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    def checks_answers(self, request: Request) -> bool:
        """Whether the requests have a schema. All have the same."""
        if self._validator is None:
            wanted = orjson.loads(request.body).get("response_format") or {}
            schema = (wanted.get("json_schema") or {}).get("schema")
            self._validator = schema is not None and validator_for(schema)
        return bool(self._validator)

    async def send(self, request: Request, earlier: Failure | None) -> Stored | Failure:
        """`earlier` is how it last failed. After a timeout, it gets twice as long."""
        seconds = earlier.seconds * 2 if earlier and earlier.seconds else None
        outcome = await self._post(request.body, seconds or self._server.timeout_seconds)
        if isinstance(outcome, Failure):
            self.last_words = outcome.words
            return outcome
        self._has_answered = True
        return cut_prompt() if await self._was_cut(request, outcome) else outcome

    async def _post(self, body: bytes, seconds: float) -> Stored | Failure:
        import httpx2
        import openai

        if self._may_have_restarted and not await self._has_the_same_model():
            return Failure(Kind.LOAD, "it can't be reached")
        refused = set(self._refused)
        try:
            async with asyncio.timeout(seconds):
                reply = await self._client.post(
                    self._server.url("chat/completions"),
                    content=_adapted(body, refused),
                    cast_to=httpx2.Response,
                    options={"timeout": httpx2.Timeout(None, connect=20)},
                )
        except openai.APIStatusError as error:
            reply = error.response
            await self._check_key_and_model(reply.status_code)
            if reply.status_code in (400, 422) and not self._has_answered:
                named = {key for key in self._server.optional if key in reply.text}
                self._refused |= named & orjson.loads(body).keys()
            if self._refused != refused:
                return await self._post(body, seconds)
            return failure_of(reply.status_code, masked(reply.text), reply.headers)
        except TimeoutError:
            words = f"no answer in {seconds:g} s; see `timeout_seconds`"
            return Failure(Kind.SILENCE, words, seconds=seconds)
        except openai.APIConnectionError as error:
            self._may_have_restarted = bool(self._server.weights)
            return Failure(Kind.LOAD, masked(str(error.__cause__ or error)))
        return outcome_of(reply.content, self._validator or None)

    async def _was_cut(self, request: Request, answer: Stored) -> bool:
        """Ollama cuts a prompt to its context, and says so only in the count of its tokens."""
        if (read := answer["usage"]["prompt_tokens"]) < _LEAST_CONTEXT:
            return False
        body = orjson.loads(request.body)
        if read < least_tokens(body["messages"]):
            return True
        if (read + 1) % _CONTEXT_STEP > 1:
            return False
        # It may be that long by chance. If so, a longer prompt has a greater count.
        body["messages"][-1]["content"] += _PADDING
        body.pop("max_completion_tokens", None)
        longer = await self._post(orjson.dumps(body | {"max_tokens": 1}), 60)
        return not isinstance(longer, Failure) and longer["usage"]["prompt_tokens"] == read

    async def _has_the_same_model(self) -> bool:
        """False while the server is away. An error if it has come back with other weights."""
        async with self._checking:
            if self._may_have_restarted:
                weights = await asyncio.to_thread(describe, self._server)
                if weights not in (None, self._server.weights):
                    raise TokenkilnError(
                        f"The server at {self._server.address} was restarted with other weights "
                        "during the run. Run again, to have all of the answers from one model."
                    )
                self._may_have_restarted = weights is None
        return not self._may_have_restarted

    async def _check_key_and_model(self, status: int) -> None:
        address, model = self._server.address, self._server.model
        if status == 401:
            raise self._server.refused_key()
        if status in (404, 405) and not self._has_answered:
            advice = "Check `model`, and `endpoint`, which usually ends in /v1."
            with suppress(Exception):
                offered = [each.id async for each in self._client.models.list(timeout=5)]
                advice = f"Check `model`. {suggestion(model, offered[:50])}" if offered else advice
            raise RecipeError(f"The server at {address} has no model '{model}'. {advice}")


def _adapted(body: bytes, refused: set[str]) -> bytes:
    """OpenAI's reasoning models have another name for `max_tokens`."""
    if not refused:
        return body
    given = orjson.loads(body)
    if "max_tokens" in refused and "max_tokens" in given:
        given["max_completion_tokens"] = given["max_tokens"]
    return orjson.dumps({key: value for key, value in given.items() if key not in refused})
