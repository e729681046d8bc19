"""Objects under one prefix in S3 or Google Cloud Storage."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenkiln.base.credentials import masked
from tokenkiln.base.errors import RecipeError, TokenkilnError, TransientError, require_extra

ABSENT = ""
"""The tag of an object that isn't there."""
_CLIENTS = {"s3": "s3fs", "gs": "gcsfs"}
_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_", "FSSPEC_")
_LOST_RACE = ("PreconditionFailed", "NoSuchKey")
_BUSY_DELAYS = (0.05, 0.2, 0.5, 1, 2, 4)


class Conflict(Exception):
    """Someone else has written the object since it was read."""


class _Busy(Exception):
    """Another write was under way. S3 says to try again, since that one may have failed."""


@dataclass(frozen=True, slots=True)
class Stored:
    size: int
    tag: str
    """What a conditional write names: S3's ETag, or Google's generation."""
    content: str
    """The server's own checksum."""
    modified: float


def is_bucket(url: str) -> bool:
    return url.partition("://")[0] in _CLIENTS and "://" in url


class Bucket:
    """Names are relative to the URL. Every failure is one of our errors."""

    def __init__(self, url: str) -> None:
        import fsspec

        self.url = url
        self._scheme, _, self._root = url.partition("://")
        require_extra(self._scheme, _CLIENTS[self._scheme])
        # Answers are stored by the hundred at once, and S3's client allows ten connections.
        pool = {"config_kwargs": {"max_pool_connections": 256}} if self._scheme == "s3" else {}
        with self._explained():  # listings change between runs
            self._client: Any = fsspec.filesystem(
                self._scheme, skip_instance_cache=True, use_listings_cache=False, **pool
            )

    def names(self) -> set[str]:
        """What lies right under the prefix. Fails if the bucket is out of reach."""
        with self._explained():
            with suppress(FileNotFoundError):
                paths = self._client.ls(self._root, detail=False)
                return {path.rstrip("/").rpartition("/")[2] for path in paths}
            if not self._client.exists(self._root.partition("/")[0]):
                raise FileNotFoundError("there is no such bucket")
        return set()

    def list(self, folder: str) -> dict[str, Stored]:
        """Every object below a folder, by its name from there."""
        path = self._path(folder)
        with self._explained():
            found = self._client.find(path, detail=True)
        return {
            name.removeprefix(f"{path}/"): _stored(info)
            for name, info in found.items()
            if not name.endswith("/")
        }

    def tag(self, name: str) -> str:
        bucket, _, key = self._path(name).partition("/")
        with self._explained(), suppress(FileNotFoundError):
            if self._scheme == "s3":  # `info` would go on to list a missing name as a folder
                return str(
                    self._client.call_s3("head_object", Bucket=bucket, Key=key)["ETag"]
                ).strip('"')
            return _stored(self._client.info(self._path(name))).tag
        return ABSENT

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        """Empty if there is no such object."""
        with self._explained(), suppress(FileNotFoundError):
            return bytes(self._client.cat_file(self._path(name), start=start, end=stop))
        return b""

    def write(self, name: str, content: bytes) -> None:
        with self._explained():
            self._client.pipe_file(self._path(name), content)

    def write_if(self, name: str, content: bytes, tag: str) -> str:
        """Write only if the object still has this tag, and give its new one. Or Conflict."""
        for delay in _BUSY_DELAYS:
            with suppress(_Busy):
                return self._write_or_find(name, content, tag)
            time.sleep(delay)
        raise TransientError(f"{self.url}: other writes to {name} go on and on. Try again.")

    def _write_or_find(self, name: str, content: bytes, tag: str) -> str:
        """The client repeats a write whose reply was lost, and the repeat then fails the test."""
        try:
            return self._write_once(name, content, tag)
        except Conflict:
            now = self.tag(name)
            if now and self.read(name) == content:
                return now
            raise

    def _write_once(self, name: str, content: bytes, tag: str) -> str:
        bucket, _, key = self._path(name).partition("/")
        with self._explained(), _conditional():
            if self._scheme == "s3":
                condition = {"IfMatch": f'"{tag}"'} if tag else {"IfNoneMatch": "*"}
                answer = self._client.call_s3(
                    "put_object", Bucket=bucket, Key=key, Body=content, **condition
                )
                return str(answer["ETag"]).strip('"')
            uploads = self._client.base.replace("/storage/", "/upload/storage/")
            query = {"uploadType": "media", "name": key, "ifGenerationMatch": tag or "0"}
            url = f"{uploads}b/{bucket}/o"
            answer = self._client.call("POST", url, data=content, json_out=True, **query)
            return str(answer["generation"])

    def upload(self, path: Path, name: str) -> None:
        with self._explained():
            self._client.put_file(os.fspath(path), self._path(name))

    def download(self, name: str, path: Path) -> bool:
        """False if there is no such object."""
        with self._explained(), suppress(FileNotFoundError):
            self._client.get_file(self._path(name), os.fspath(path))
            return True
        return False

    def delete(self, *names: str) -> None:
        with self._explained():
            for name in names:
                with suppress(FileNotFoundError):
                    self._client.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The clients raise errors of many unrelated classes."""
        try:
            yield
        except (TokenkilnError, Conflict, _Busy):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.filename:  # about a local file
                raise
            problem = masked(f"{self.url}: {error or type(error).__name__}".rstrip("."))
            is_refusal = isinstance(error, PermissionError | FileNotFoundError | ValueError)
            if is_refusal or "Credentials" in type(error).__name__ or "Forbidden" in problem:
                raise RecipeError(
                    f"{problem}. Check the bucket's name, and the credentials in the environment "
                    "or in the workspace block."
                ) from None
            raise TransientError(f"{problem}. Check the network, and try again.") from None


def bucket_at(url: str) -> Bucket:
    """A client is slow to make, so a process keeps it for as long as its settings stand."""
    settings = [item for item in os.environ.items() if item[0].startswith(_SETTINGS)]
    return _kept_bucket(url, os.getpid(), *settings)


@lru_cache(maxsize=8)
def _kept_bucket(url: str, *_: object) -> Bucket:
    return Bucket(url)


def _stored(info: dict[str, Any]) -> Stored:
    modified = info.get("LastModified") or info.get("mtime")
    tag = str(info.get("generation") or info.get("ETag", "")).strip('"')
    return Stored(
        info["size"],
        tag,
        str(info.get("crc32c") or tag),
        modified.timestamp() if isinstance(modified, datetime) else 0,
    )


@contextmanager
def _conditional() -> Iterator[None]:
    """A failed condition is a FileExistsError on some servers, and a bare 412 on others."""
    try:
        yield
    except Exception as error:
        answer = getattr(error.__cause__, "response", None) or {}
        code = answer.get("Error", {}).get("Code") if isinstance(answer, dict) else None
        if code == "ConditionalRequestConflict":
            raise _Busy from None
        is_lost = code in _LOST_RACE
        if is_lost or isinstance(error, FileExistsError) or getattr(error, "code", None) == 412:
            raise Conflict from None
        raise
