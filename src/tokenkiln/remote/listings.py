"""Asking a remote source which files it has now."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenkiln.errors import TokenkilnError
from tokenkiln.remote.downloading import Listing, RemoteFile
from tokenkiln.sources.specs import HubSource, ModelScopeSource, PathSource, Source, WikipediaSource
from tokenkiln.store.files import digest_json, read_json, write_json

_NAMING = {"wikipedia", "date", "dump", "hub", "modelscope", "revision", "config", "split", "files"}


@dataclass(frozen=True, kw_only=True)
class _Remembered(RemoteFile):
    """Good only while its download is in the cache."""

    identity: Any
    failure: TokenkilnError

    def cache_identity(self) -> object:
        return self.identity

    def fetch(self, target: Path) -> None:
        raise self.failure


def locate(source: Source, workspace: Path, output: str) -> Listing:
    """A pinned date or commit outlives its server: the last answer stands in for a failed one."""
    if not _is_pinned(source):
        return _ask(source, output)
    memo_path = workspace / "listings" / digest_json(source.model_dump(include=_NAMING))
    try:
        listing = _ask(source, output)
    except TokenkilnError as failure:
        if not (memo := read_json(memo_path)):
            raise
        files = [
            _Remembered(name=name, identity=key, failure=failure) for name, key in memo["files"]
        ]
        return Listing(files, memo["facts"], [f"Used the copy in the workspace. {failure}"])
    named = [(file.name, file.cache_identity()) for file in listing.files]
    write_json(memo_path, {"files": named, "facts": listing.facts})
    return listing


def _is_pinned(source: Source) -> bool:
    if isinstance(source, HubSource | ModelScopeSource):
        return re.fullmatch("[0-9a-f]{40}", source.revision or "") is not None
    return isinstance(source, WikipediaSource) and source.date != "latest"


def _ask(source: Source, output: str) -> Listing:
    """Each client is imported only for its own kind of source."""
    match source:
        case WikipediaSource():
            from tokenkiln.wiki.dumps import find_dump

            return find_dump(source)
        case HubSource():
            from tokenkiln.remote.hugging_face import list_hub

            return list_hub(source)
        case ModelScopeSource():
            from tokenkiln.remote.model_scope import list_modelscope

            return list_modelscope(source)
        case PathSource():
            from tokenkiln.remote.folders import list_location

            return list_location(source, output)
