"""Files at URLs: http and https by our own client, every other protocol through fsspec."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from glob import has_magic
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from tokenkiln.base.errors import RecipeError, TokenkilnError, TransientError, require_extra
from tokenkiln.remote.downloading import RemoteFile, is_local_fault
from tokenkiln.remote.urls import file_name, is_http, public_url, scrub, was_redacted
from tokenkiln.remote.web import UNVERSIONED, probe
from tokenkiln.store.files import BLOCK_BYTES, digest_json, is_large, read_in_parts
from tokenkiln.store.workspace import changed_while_reading

_EXTRAS = {
    "s3": ("s3", "s3fs"),
    "s3a": ("s3", "s3fs"),
    "gs": ("gs", "gcsfs"),
    "gcs": ("gs", "gcsfs"),
}
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "CRC", "mtime", "modify", "last_modified")


@dataclass(frozen=True, kw_only=True)
class _StoredFile(RemoteFile):
    url: str = field(repr=False)
    path: str

    def fetch(self, target: Path) -> None:
        def read(start: int, size: int) -> bytes:
            return bytes(filesystem.cat_file(self.path, start=start, end=start + size))

        with _explained(self.url):
            filesystem, _ = _open(self.url)
            held = target.stat().st_size if target.exists() else 0
            with target.open("ab") as copy:
                # Only the clients of buckets are safe in threads.
                if filesystem.async_impl and self.size and is_large(self.size):
                    copy.writelines(read_in_parts(read, held, self.size))
                else:
                    with filesystem.open(self.path, "rb") as source:
                        if held:
                            source.seek(held)
                        shutil.copyfileobj(source, copy, 8 * BLOCK_BYTES)
            filesystem.invalidate_cache()
            now = _version(self.name, filesystem.info(self.path))
        if now != self.version and not now.startswith(UNVERSIONED):
            target.unlink()
            raise changed_while_reading(self.name)


def copy_url(url: str, folder: Path, wanted: Callable[[str], bool] = lambda name: True) -> Path:
    """Copy a file or a folder into `folder`, uncached. Returns the file's copy, or else `folder`.

    Of a folder's files, `wanted` chooses by relative name. No error shows the URL's credentials.
    """
    files = list_url(url)
    for name, file in files.items():
        if not name or wanted(name):
            target = folder / (name or PurePosixPath(file_name(url)).name)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            file.fetch(target)
            if not name:
                return target
    return folder


def list_url(url: str, *, is_crawl: bool = False) -> dict[str, RemoteFile]:
    """The files of a folder or a glob, by sorted relative name. A lone file has the name ''."""
    if was_redacted(url):
        raise RecipeError(
            f"{url} has lost its credentials, which are never stored with a recipe. "
            "Give the whole URL, or put the credentials in the environment."
        )
    if is_http(url) and ("?" in url or not (url.endswith("/") or "*" in url)):
        return {"": probe(url, is_crawl=is_crawl)}
    with _explained(url):
        filesystem, path = _open(url)
        if is_http(url):  # fsspec leaves out a page that fails, and passes on_error down no level
            filesystem._walk = partial(filesystem._walk, on_error="raise")
        if has_magic(path) and (is_http(url) or not filesystem.exists(path)):
            found = filesystem.glob(path, detail=True)
            for folder in [name for name, info in found.items() if info["type"] == "directory"]:
                found |= filesystem.find(folder, detail=True)
            root = "/".join(takewhile(lambda part: not has_magic(part), path.split("/")))
        elif not is_http(url) and (info := filesystem.info(path))["type"] != "directory":
            return {"": _file(url, path, info)}
        else:
            found, root = filesystem.find(path, detail=True), path
        files = {
            name.removeprefix(root).lstrip("/"): _file(url, name, info)
            for name, info in sorted(found.items())
            if info["type"] != "directory" and not name.endswith("/") and not _is_odd(name, url)
        }
        if not files:
            raise FileNotFoundError
    return files


def _is_odd(name: str, url: str) -> bool:
    """A name that would lead out of a folder, or an index page's link that sorts it."""
    return ".." in name.split("/") or (is_http(url) and "?" in name)


def _file(url: str, path: str, info: dict[str, Any]) -> RemoteFile:
    if is_http(url):
        return probe(path)
    inner, chained, outer = public_url(url).partition("::")
    protocol, _, rest = inner.partition("://")
    host = rest.partition("/")[0] if path.startswith("/") else ""
    name = f"{protocol}://{host}{path}{chained}{outer}"
    version = _version(name, info)
    return _StoredFile(name=name, url=url, path=path, size=info.get("size"), version=version)


def _version(name: str, info: dict[str, Any]) -> str:
    mark = next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)
    return digest_json([name, mark, info.get("size")]) if mark else UNVERSIONED + uuid.uuid4().hex


def _open(url: str) -> tuple[Any, str]:
    import fsspec

    for link in url.split("::"):
        if extra := _EXTRAS.get(link.partition("://")[0]):
            require_extra(*extra)
    try:
        # A fresh client, because a kept one would answer from its old listings.
        filesystem, path = fsspec.url_to_fs(url, skip_instance_cache=True)
    except (ImportError, ValueError) as error:
        raise RecipeError(f"Can't open {public_url(url)}: {scrub(error, url)}") from None
    if url.startswith(("s3://", "s3a://")) and not _has_credentials(filesystem):
        filesystem = fsspec.filesystem("s3", anon=True, skip_instance_cache=True)  # open data
    return filesystem, path


def _has_credentials(s3: Any) -> bool:
    from fsspec.asyn import sync

    s3.connect()
    return bool(s3.anon or s3.key or sync(s3.loop, s3.session.get_credentials))


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Clients' errors as ours. They aren't chained, because they may quote the URL."""
    shown = public_url(url)
    try:
        yield
    except TokenkilnError:
        raise
    except FileNotFoundError:
        raise RecipeError(f"Nothing is at {shown}. Check the URL.") from None
    except Exception as error:
        if is_local_fault(error):
            raise
        reason = f"Can't read {shown}: {scrub(error, url).rstrip('.') or type(error).__name__}."
        if _is_refusal(error):
            raise RecipeError(f"{reason} Check the credentials in the environment.") from None
        raise TransientError(f"{reason} Check the URL and the network.") from None


def _is_refusal(error: Exception) -> bool:
    status = getattr(error, "code", None) or getattr(error, "status", None)
    return (
        isinstance(error, PermissionError)
        or status in (401, 403)
        or "Credentials" in type(error).__name__
        or str(error).startswith("Forbidden")
    )
