"""A crawl's list of its archives, such as Common Crawl's warc.paths.gz."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.settings import is_url
from tokenkiln.base.streams import bounded_lines, open_text
from tokenkiln.remote.downloading import RemoteFile
from tokenkiln.remote.urls import file_name, public_url

_LIST_NAME = re.compile(r"(?i).*\.paths(\.gz)?")
_LONGEST_PATH = 4096
_LEAVES_BASE = re.compile(r"(?i)://|::|(^|[/\\])(\.|%2e){2}([/\\]|$)|[\x00-\x1f*?\udcff]")


@dataclass(frozen=True, kw_only=True)
class ListedArchive(RemoteFile):
    """Its server is asked about it only once it is wanted: a crawl lists some 90,000."""

    url: str = field(repr=False)

    @cached_property
    def _found(self) -> RemoteFile:
        return _file_at(self.url)

    def cache_identity(self) -> object:
        return self._found.cache_identity()

    def fetch(self, target: Path) -> None:
        self._found.fetch(target)


def _file_at(url: str) -> RemoteFile:
    from tokenkiln.remote.filesystems import list_url

    if (found := list_url(url, is_crawl=True).get("")) is None:
        raise DataError(f"{public_url(url)} is a folder. A crawl's list must name files.")
    return found


def is_crawl_list(location: str) -> bool:
    return _LIST_NAME.fullmatch(file_name(location)) is not None


def listed_archives(
    location: str, base: str | None, choose: Callable[[list[str]], list[str]]
) -> dict[str, str | RemoteFile]:
    """Each chosen name in the list at `location`, with its path here or its file on a server."""
    shown = public_url(location)
    with TemporaryDirectory() as folder:
        copy = Path(folder, file_name(location)) if is_url(location) else Path(location)
        if is_url(location):
            _file_at(location).fetch(copy)
        if not copy.is_file():
            raise RecipeError(f"The source {shown} does not exist. Check its `path`.")
        if not (names := choose(_names(copy, shown))):
            raise RecipeError(f"`include` and `exclude` leave none of the archives in {shown}.")
    base = (base or _base(location, names[0])).rstrip("/")
    places = {name: f"{base}/{name}" for name in names}
    if is_url(base):
        start = public_url(base)
        return {n: ListedArchive(name=f"{start}/{n}", url=url) for n, url in places.items()}
    if missing := next((path for path in places.values() if not os.path.isfile(path)), None):
        raise RecipeError(
            f"{shown} lists {missing}, which does not exist. Check the source's `base_url`, "
            "or choose the archives that you have with `include`."
        )
    return dict(places)


def _names(path: Path, shown: str) -> list[str]:
    names = []
    try:
        with open_text(path, None) as text:
            for number, line in bounded_lines(text, _LONGEST_PATH):
                if line is None or _LEAVES_BASE.search(line.strip()):
                    raise DataError(
                        f"line {number} is not a path below the crawl's base. "
                        "List relative paths, and give their start as the source's `base_url`."
                    )
                names += [line.strip().lstrip("/")] if line.strip() else []
        if not names:
            raise DataError("it lists no archive. Download it again.")
    except DataError as error:
        raise DataError(f"{shown}: {error}") from error
    return list(dict.fromkeys(names))


def _base(location: str, first: str) -> str:
    """A list lies within the tree that its paths start from, or else beside that."""
    folder = (
        location.partition("?")[0] if is_url(location) else os.path.abspath(location)
    ).rpartition("/")[0]
    before, top, _ = f"{folder}/".rpartition(f"/{first.partition('/')[0]}/")
    bases = [before or "/", folder] if top and not before.endswith("/") else [folder]
    for base in bases:
        if is_url(base) or os.path.exists(f"{base}/{first}"):
            return base
    raise RecipeError(
        f"{location} lists {first}, which is not beside it. Set the source's `base_url` to the "
        "folder or URL that its paths start from. Common Crawl's is https://data.commoncrawl.org."
    )
