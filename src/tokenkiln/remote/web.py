"""Polite, resumable HTTP."""

import logging
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from itertools import count
from pathlib import Path

import httpx

from tokenkiln.base.errors import RecipeError, TokenkilnError, TransientError
from tokenkiln.base.version import VERSION
from tokenkiln.remote.downloading import RemoteFile
from tokenkiln.remote.urls import public_url, scrub, unsigned
from tokenkiln.store.files import UNKEYED, digest_json, is_large, read_in_parts
from tokenkiln.store.workspace import changed_while_reading

UNVERSIONED = "unversioned-"
MISSING = (404, 410)
MOST_WAITS = 5
LONGEST_WAIT_SECONDS = 3600
_CRAWL_WAITS = {403: (12, 10.0)} | dict.fromkeys((429, 500, 502, 503, 504), (1000, 1.0))
"""Tries, and the seconds between them. Common Crawl advises so many; its 403 is a rate limit."""

logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO, it logs whole URLs


class _CutError(TransientError):
    """The connection failed."""


@dataclass(frozen=True, kw_only=True)
class WebFile(RemoteFile):
    url: str = field(repr=False)
    validator: str | None = None
    """The ETag or Last-Modified value that the file had when it was listed."""
    is_crawl: bool = field(default=False, metadata=UNKEYED)

    def fetch(self, target: Path) -> None:
        if not (self.checksum or self.validator):  # nothing would show a join of two versions
            target.unlink(missing_ok=True)
        target.touch()
        allows_several = self.validator and not (self.connections or self.is_crawl)
        if allows_several and self.size and is_large(self.size):
            with suppress(_CutError), target.open("ab") as file:  # one stream then gets the rest
                file.writelines(read_in_parts(self._part, file.tell(), self.size))
        while (before := target.stat().st_size) != self.size:
            try:
                return self._fetch_from(before, target)
            except _CutError:
                if target.stat().st_size <= before or not (self.checksum or self.validator):
                    raise
        return None

    def _part(self, start: int, size: int) -> bytes:
        span = f"{start}-{start + size - 1}"
        with _request("GET", self.url, {"Range": f"bytes={span}"}, (416, 429, 503)) as response:
            is_part = response.headers.get("Content-Range") == f"bytes {span}/{self.size}"
            is_same = is_part and _validator(response) == self.validator
            if is_same and len(part := b"".join(response.iter_raw())) == size:
                return part
        raise _CutError(f"{self.name} is not served in parts.")

    def _fetch_from(self, start: int, target: Path) -> None:
        headers = {"Range": f"bytes={start}-"} if start else {}
        with _request("GET", self.url, headers, (416,) if start else (), self.is_crawl) as response:
            if response.status_code == 416:  # we hold all of it, or too much: the checks will tell
                return
            if self.validator and _validator(response) not in (None, self.validator):
                target.unlink()
                raise changed_while_reading(self.name)
            is_rest = response.status_code == 206
            with target.open("ab" if is_rest else "wb", buffering=0) as file:
                for block in response.iter_raw():
                    file.write(block)


def probe(url: str, *, is_crawl: bool = False) -> WebFile:
    """What the server says of a file, without its body."""
    with _request("HEAD", url, allow=(400, 401, 403, 404, 405, 501), is_crawl=is_crawl) as response:
        pass
    if response.is_error:  # a signed URL is often good for GET alone
        with _request("GET", url, is_crawl=is_crawl) as response:
            pass
    length = response.headers.get("Content-Length", "")
    size, validator = int(length) or None if length.isdecimal() else None, _validator(response)
    known = digest_json([unsigned(url), validator, size])
    version = known if validator else UNVERSIONED + uuid.uuid4().hex
    return WebFile(
        name=public_url(url),
        url=url,
        size=size,
        version=version,
        validator=validator,
        is_crawl=is_crawl,
    )


def read_page(url: str, absent: tuple[int, ...] = MISSING) -> str | None:
    """A small text, or None if there is no such page."""
    with _request("GET", url, allow=absent) as response:
        return None if response.is_error else response.read().decode(errors="replace")


def _validator(response: httpx.Response) -> str | None:
    validator: str | None = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return validator


def _user_agent() -> str:
    """Wikimedia asks for a tool's name and a way to reach whoever runs it."""
    contact = os.environ.get("TOKENKILN_CONTACT", "").encode("ascii", "ignore").decode()
    about = " ".join(contact.split()) or "training data preparation bot"
    return f"tokenkiln/{VERSION} ({about}) httpx/{httpx.__version__}"


@contextmanager
def _request(
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    allow: tuple[int, ...] = (),
    is_crawl: bool = False,
) -> Iterator[httpx.Response]:
    # Unencoded, so that sizes and ranges count the file's own bytes.
    sent = {"User-Agent": _user_agent(), "Accept-Encoding": "identity", **(headers or {})}
    try:
        with httpx.Client(headers=sent, follow_redirects=True, timeout=60) as client:
            for waits in count():
                with client.stream(method, url) as response:
                    if response.is_success or response.status_code in allow:
                        yield response
                        return
                tries, pause = _CRAWL_WAITS.get(response.status_code, (0, 0))
                is_routine = is_crawl and waits < tries and "Retry-After" not in response.headers
                time.sleep(
                    pause if is_routine else _seconds_to_wait(response, url, waits, is_crawl)
                )
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
        raise RecipeError(f"Can't use {public_url(url)}: {scrub(error, url)}") from None
    except httpx.RequestError as error:
        raise _CutError(
            f"Can't fetch {public_url(url)}: {scrub(error, url) or type(error).__name__}. "
            "Check the network and run again; what has arrived is kept."
        ) from None


def _seconds_to_wait(response: httpx.Response, url: str, waits: int, is_crawl: bool) -> float:
    """What Retry-After asks for. Any other failure is raised."""
    status = response.status_code
    answer = f"{public_url(url)} answered {status} {response.reason_phrase}"
    if is_crawl and status == 403:
        raise TokenkilnError(
            f"{answer}. Common Crawl answers so when it limits an address's rate. "
            "Run again later, with fewer --workers."
        )
    if status < 500 and status not in (408, 429):
        remedy = "the credentials" if status in (401, 403) else "the URL"
        raise RecipeError(f"{answer}. Check {remedy}.")
    seconds = retry_after(response.headers.get("Retry-After", ""))
    if seconds is None:
        raise TransientError(f"{answer}. Run again later.")
    if seconds > LONGEST_WAIT_SECONDS or waits >= MOST_WAITS:
        # Not transient: the task's own retry would come back sooner than we were asked to.
        raise TokenkilnError(f"{answer}, and asks for a wait of {seconds:,.0f} s. Run again later.")
    return seconds


def retry_after(value: str) -> float | None:
    if value.strip().isdecimal():
        return float(value)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
