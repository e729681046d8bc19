"""Having requests answered: many at once, each stored as it arrives.

Two rules stand in for knowing every server's words. A failure is a row's only if it repeats while
the server answers other requests before and after it. And a run is bounded by its progress: while
no answer arrives it sends one request at a time, and in the end stops with the server's words.
"""

import asyncio
import random
import resource
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.models.answering import is_settled, open_requests
from tokenkiln.models.client import Client
from tokenkiln.models.endpoint import PATIENCE_SECONDS, Request, Server, read_requests
from tokenkiln.models.pacing import Pace
from tokenkiln.models.replies import Failure, Kind
from tokenkiln.store.answers import Answers
from tokenkiln.store.files import FileRef

Result = TypeVar("Result")
Requests = Callable[[], Iterable[Request]]
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 30.0
_QUICK_TRIES, _MOST_TRIALS = 3, 5
_HEAD_START_SECONDS, _GRACE_SECONDS = 0.05, 30
_SUSPICIOUS = 16  # failed rows with no answer between them, after which the server is checked
_MOST_STORE_THREADS = 256


def ask_for_all(
    files: Sequence[FileRef], server: Server, answers: Answers, has_worked: bool, tally: Path
) -> None:
    """`tally` grows by a byte for each request that is done with."""
    with tally.open("ab", buffering=0) as marks:
        requests, mark = lambda: read_requests(files), lambda: marks.write(b".")
        ask(requests, server, answers, has_worked=has_worked, on_done=mark)


def ask(
    requests: Requests,
    server: Server,
    answers: Answers,
    *,
    has_worked: bool,
    on_done: Callable[[], object] = lambda: None,
) -> None:
    """Afterwards, each request has an answer or a rejection in the store.

    `has_worked` says that requests like these have been answered before.
    """
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # each request in flight is a socket
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files % 2**63, 10240), most_files))
    with answers.claims() as claim:
        asyncio.run(_Asker(server, answers, claim, has_worked, on_done).run(requests))


class _Asker:
    def __init__(
        self,
        server: Server,
        answers: Answers,
        claim: Callable[[str, bool], bool],
        has_worked: bool,
        on_done: Callable[[], object],
    ) -> None:
        self._server, self._answers, self._claim, self._on_done = server, answers, claim, on_done
        self._client, self._pace = Client(server), Pace(server.concurrency)
        self._has_worked, self._answered = has_worked, 0
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._failed: dict[str, Failure] = {}
        self._streak: set[str] = set()
        """The rows that have first failed since the last answer."""
        self._most_streak = _SUSPICIOUS
        self._recent: deque[Request] = deque(maxlen=_SUSPICIOUS)
        self._failing_since: float | None = None
        self._fatal: BaseException | None = None
        self._changed = asyncio.Event()

    async def run(self, requests: Requests) -> None:
        threads = ThreadPoolExecutor(min(2 * self._server.concurrency, _MOST_STORE_THREADS))
        asyncio.get_running_loop().set_default_executor(threads)
        is_open = open_requests(requests(), self._server, self._answers)
        async with self._client:
            try:
                await self._ask_all(
                    r for r, wanted in zip(requests(), is_open, strict=True) if wanted
                )
                await self._settle_failures(requests)
            finally:
                if self._tasks and self._answered:  # those in flight are paid for
                    await asyncio.wait(self._tasks.values(), timeout=_GRACE_SECONDS)
                for task in (left := list(self._tasks.values())):
                    task.cancel()
                await asyncio.gather(*left, return_exceptions=True)

    async def _ask_all(self, requests: Iterable[Request], *, alone: bool = False) -> None:
        for number, request in enumerate(requests):
            is_checked = self._client.checks_answers(request)
            await self._until(partial(self._has_room, alone, is_checked))
            if len(self._streak) >= self._most_streak:
                await self._ride_out_streak()
            if request.digest not in self._tasks:
                task = asyncio.create_task(self._ask(request, 1 if alone else _QUICK_TRIES))
                self._tasks[request.digest] = task
                # So that a wrong key or model costs few requests.
                await asyncio.wait([task], timeout=0 if number else _HEAD_START_SECONDS)
        await self._until(lambda: not self._tasks)

    def _has_room(self, alone: bool, is_checked: bool) -> bool:
        """For more than may fly, so that those which wait for the store leave no slot idle."""
        most = 1 if alone else 4 * self._server.concurrency
        if is_checked and not self._answered:  # the server may ignore the schema
            most = min(most, _SUSPICIOUS - len(self._streak))
        return len(self._tasks) < max(most, 1)

    async def _ride_out_streak(self) -> None:
        """Go on once an answer shows that the server works."""
        await self._until(lambda: not (self._tasks and self._streak))
        for number in count():
            if not self._streak:
                return
            request = self._recent[number % len(self._recent)]
            failure = await self._try(request)
            is_turn = failure and (number % 4 == 3 or failure.kind is Kind.REQUEST)
            if is_turn and not (failure := await self._probe()):
                self._most_streak *= 2  # it is the rows, and there may be many more like them
                self._streak.clear()
            if failure:
                await self._wait_or_stop(failure, number)

    async def _settle_failures(self, requests: Requests) -> None:
        def failed(*kinds: Kind) -> Iterable[Request]:
            digests = {
                d for d, failure in self._failed.items() if not kinds or failure.kind in kinds
            }
            for request in requests() if digests else ():
                if request.digest in digests:
                    digests.remove(request.digest)
                    yield request

        before = -1
        while self._answered > before:
            before = self._answered
            await self._ask_all(failed(Kind.LOAD))
        for _ in range(_MOST_TRIALS):
            if not self._failed:
                return
            await self._await_server()
            await self._ask_all(failed(Kind.REQUEST, Kind.SILENCE))
            await self._ask_all(failed(Kind.LOAD), alone=True)  # others may have crowded it out
            if self._failed and await self._await_server():
                self._reject_failed()
                return
        if self._failed:
            raise self._stopped("keeps failing now and then")

    async def _await_server(self) -> bool:
        """Until it answers a probe. Returns whether it answered the first."""
        self._failing_since = time.monotonic()
        for number in count():
            if not (failure := await self._probe()):
                break
            await self._wait_or_stop(failure, number)
        return number == 0

    def _reject_failed(self) -> None:
        if not (self._answered or self._has_worked):
            raise self._all_failed(next(iter(self._failed.values())))
        for digest, failure in self._failed.items():
            self._answers.put_rejection(digest, failure.rejection())
            self._on_done()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self._fatal or condition()):
            self._changed.clear()
            await self._changed.wait()
        if self._fatal:
            raise self._fatal

    async def _ask(self, request: Request, tries: int) -> None:
        try:
            while not self._claim(request.digest, True):  # another run is asking for it
                await asyncio.sleep(_FIRST_DELAY)
            settled = (request.digest, self._server, self._answers)
            if await self._with_store(is_settled, *settled):
                self._failed.pop(request.digest, None)
                return
            for number in range(1, tries + 1):
                failure = await self._try(request)
                is_outage = len(self._streak) >= self._most_streak
                if not failure or failure.kind is Kind.REQUEST or is_outage or number == tries:
                    break
                await asyncio.sleep(_backoff(number - 1))
        except Exception as error:
            self._fatal = self._fatal or error
        finally:
            self._claim(request.digest, False)
            del self._tasks[request.digest]
            self._changed.set()

    async def _try(self, request: Request) -> Failure | None:
        digest, earlier = request.digest, self._failed.get(request.digest)
        await self._pace.enter()
        try:
            if self._fatal:
                raise self._fatal
            sent_at = time.monotonic()
            outcome = await self._client.send(request, earlier)
        finally:
            self._pace.leave()
        if isinstance(outcome, Failure) and outcome.kind is not Kind.CUT_PROMPT:
            self._failed[digest] = outcome
            self._streak |= set() if earlier else {digest}
            self._recent.append(request)
            self._failing_since = self._failing_since or time.monotonic()
            if outcome.kind is not Kind.REQUEST:
                self._pace.slow_down(sent_at, self._pause(outcome))
            return outcome
        self._answered, self._failing_since = self._answered + 1, None
        self._failed.pop(digest, None)
        self._streak.clear()
        self._pace.speed_up()
        self._changed.set()
        if isinstance(outcome, Failure):
            await self._with_store(self._answers.put_rejection, digest, outcome.rejection())
        else:
            await self._with_store(self._answers.put_answer, digest, outcome)
        self._on_done()
        return None

    async def _with_store(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Each call to a bucket is a round trip, which must hold up no other request."""
        if self._answers.is_remote:
            return await asyncio.to_thread(function, *arguments)
        return function(*arguments)

    async def _probe(self) -> Failure | None:
        outcome = await self._client.send(self._recent[-1].probe(), None)
        return outcome if isinstance(outcome, Failure) else None

    def _pause(self, failure: Failure) -> float:
        if failure.retry_after > PATIENCE_SECONDS:
            raise self._stopped(f"asks for a pause of {failure.retry_after:,.0f} s")
        return failure.retry_after

    async def _wait_or_stop(self, failure: Failure, number: int) -> None:
        if failure.kind is Kind.REQUEST and number:  # waiting won't mend a setting or a balance
            raise self._all_failed(failure)
        if time.monotonic() - (self._failing_since or time.monotonic()) > PATIENCE_SECONDS:
            raise self._stopped(f"has given no answer for {PATIENCE_SECONDS:g} s")
        await asyncio.sleep(self._pause(failure) or _backoff(number))

    def _all_failed(self, failure: Failure) -> TokenkilnError:
        return TokenkilnError(
            f"Every request to {self._server.address} fails ({failure.words}). Check the server, "
            "the account, and the settings that the recipe sends. The answers so far are stored."
        )

    def _stopped(self, problem: str) -> TokenkilnError:
        return self._server.stopped(problem, self._client.last_words)


def _backoff(number: int) -> float:
    return min(_FIRST_DELAY * 2.0 ** min(number, 30), _LONGEST_DELAY) * random.uniform(0.75, 1.25)
