"""Asking a remote source which files it has now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import RecipeError, TokenkilnError
from tokenkiln.remote.downloading import Listing, RemoteFile
from tokenkiln.sources.place import Place
from tokenkiln.store.files import digest_json, read_json, write_json


@dataclass(frozen=True, kw_only=True)
class _Remembered(RemoteFile):
    """Good only while its download is in the cache."""

    identity: Any
    failure: TokenkilnError

    def cache_identity(self) -> object:
        return self.identity

    def fetch(self, target: Path) -> None:
        raise self.failure


def locate(source: Place, workspace: Path, output: str) -> Listing:
    """A pinned date or commit outlives its server: the last answer stands in for a failed one."""
    if source.pin is None:
        return source.locate(output)
    memo_path = workspace / "listings" / digest_json(source.pin)
    memo = read_json(memo_path)
    try:
        listing = source.locate(output)
        for key, first in memo.get("facts", {}).items():
            if key in source.pin and listing.facts.get(key, first) != first:
                raise RecipeError(
                    f"{source.label} was first read with `{key}: {first}`, and the server offers "
                    f"`{key}: {listing.facts[key]}`. Set `{key}` to choose."
                )
    except TokenkilnError as failure:
        if not memo:
            raise
        files = [
            _Remembered(name=name, identity=key, failure=failure) for name, key in memo["files"]
        ]
        return Listing(
            files,
            memo["facts"],
            [f"Used the copy in the workspace. {failure}"],
            memo.get("settings", {}),
        )
    named = [(file.name, file.cache_identity()) for file in listing.files]
    write_json(memo_path, {"files": named, "facts": listing.facts, "settings": listing.settings})
    return listing
