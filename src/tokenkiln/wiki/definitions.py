"""A wiki's templates, in a SQLite file, so that a million of them cost no memory."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tokenkiln.store.files import digest_bytes
from tokenkiln.wiki.pages import WikiPage
from tokenkiln.wiki.site import INTERFACE, TEMPLATE, Site
from tokenkiln.wiki.variants import in_both_scripts

DISAMBIGUATION_LIST = f"{INTERFACE}:Disambiguationspage"
_TABLE = "CREATE TABLE definitions (key TEXT PRIMARY KEY, edited, redirect, uses, digest, text)"
_INSERT = "INSERT INTO definitions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO "
_IF_NEWER = (
    "UPDATE SET (edited, redirect, uses, digest, text) = (excluded.edited, excluded.redirect, "
    "excluded.uses, excluded.digest, excluded.text) WHERE excluded.edited >= edited"
)
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_ONLY = re.compile(r"(?si)<onlyinclude\s*>(.*?)(?:</onlyinclude\s*>|\Z)")
_NOT_INCLUDED = re.compile(
    r"(?si)<noinclude\s*>.*?(?:</noinclude\s*>|\Z)|</?(?:includeonly|noinclude)\s*/?>"
)
_CALLED = re.compile(r"\{\{(?<!\{\{\{)([^{}|\[\]<#]{1,255}+)[|}<]")
_MOST_REDIRECTS = 3


class Definition(NamedTuple):
    key: str
    """The namespace's number, a colon, and the name."""
    edited: str
    redirect: str | None
    uses: str
    """The keys that its text spells out, a line each."""
    digest: str
    text: str
    """What a page that calls it gets."""


class UnforeseenError(Exception):
    """A page computed the name of a definition, so its part's selection may not have it."""


def key_of(title: str, site: Site, namespace: int = TEMPLATE) -> str:
    return "{}:{}".format(*site.split(title, namespace))


def spellings(key: str, site: Site) -> list[str]:
    """The Chinese Wikipedia finds a page by its title in either script."""
    return in_both_scripts(key) if site.language == "zh" and not key.isascii() else [key]


def definition_in(page: WikiPage, site: Site) -> Definition | None:
    if page.namespace not in (TEMPLATE, INTERFACE):
        return None
    key, text, redirect = _own_key(page.title, page, site), page.wikitext, None
    if page.redirect is not None:
        text, uses = "", {redirect := _own_key(page.redirect, page, site)}
    elif page.namespace == TEMPLATE:
        uses = keys_in(text := _transcluded(text), site)
    elif key == DISAMBIGUATION_LIST:
        uses = set()
    else:
        return None
    digest = digest_bytes(f"{redirect}\n{text}".encode())
    return Definition(key, page.edited, redirect, "\n".join(sorted(uses)), digest, text)


def _own_key(title: str, page: WikiPage, site: Site) -> str:
    """A dump with no header still prefixes its titles with the namespace's local name."""
    prefix, colon, _ = page.title.partition(":")
    return key_of(title.removeprefix(prefix + colon) if colon else title, site, page.namespace)


def _transcluded(text: str) -> str:
    if "<" not in text:
        return text
    text = _COMMENT.sub("", text)
    return _NOT_INCLUDED.sub("", "".join(only) if (only := _ONLY.findall(text)) else text)


def keys_in(wikitext: str, site: Site) -> set[str]:
    """The templates that a text names. One that it misses is merely unforeseen."""
    keys = {key_of(name, site) for name in set(_CALLED.findall(wikitext))}
    named = (key for key in keys if key.count(":") == 1)  # the others are functions' calls
    return {spelling for key in named for spelling in spellings(key, site)}


def write_library(path: Path, local: Iterable[Definition], others: Iterable[Definition]) -> None:
    """The newest of each name in `own`, and from `others` what that lacks."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_TABLE}")
        database.executemany(_INSERT + _IF_NEWER, local)
        database.executemany(_INSERT + "NOTHING", others)


class Library:
    """With no path, an empty one. With `foreseen` keys, any other raises UnforeseenError."""

    def __init__(self, path: Path | None = None, foreseen: Collection[str] | None = None) -> None:
        self._foreseen = foreseen
        uri = path and f"{path.absolute().as_uri()}?immutable=1"
        self._database = sqlite3.connect(uri, uri=True) if uri else None

    def close(self) -> None:
        if self._database:
            self._database.close()

    def get(self, key: str) -> Definition | None:
        if self._database is None:
            return None
        if self._foreseen is not None and key not in self._foreseen:
            raise UnforeseenError
        row = self._database.execute("SELECT * FROM definitions WHERE key = ?", [key]).fetchone()
        return Definition(*row) if row else None

    def follow(self, key: str) -> tuple[list[str], str | None]:
        """The key with those that it redirects to, and the last one's text."""
        keys = [key]
        while (found := self.get(keys[-1])) and len(keys) <= _MOST_REDIRECTS:
            if found.redirect is None:
                return keys, found.text
            keys.append(found.redirect)
        return keys, None

    def reachable(self, keys: Iterable[str]) -> Iterator[tuple[str, str | None]]:
        """Each key that these lead to, with its digest, or None if it is undefined."""
        pending = list(seen := {*keys, DISAMBIGUATION_LIST})
        while pending:
            found = self.get(key := pending.pop())
            yield key, found and found.digest
            pending += (new := set(found.uses.splitlines() if found else ()) - seen)
            seen |= new
