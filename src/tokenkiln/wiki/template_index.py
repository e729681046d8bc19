"""The stages that find a dump's definitions, and those among them that a part's articles use."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.base.errors import DataError
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import BadRow
from tokenkiln.records.shards import LINE_NUMBER
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.wiki.definitions import Definition, Library, definition_in, keys_in, write_library
from tokenkiln.wiki.pages import PAGE_START, parse_page, split_pages
from tokenkiln.wiki.site import ARTICLE, Site
from tokenkiln.wiki.unpacking import Part, zstd

WIKITEXTS, LINES, CALLED = "wikitexts.jsonl.zst", "lines.bin", "called.json"
DEFINITIONS, LIBRARY, SELECTION = "definitions.jsonl.zst", "library.sqlite", "selection.json"


@stage("gather", version=2, libraries=("opencc",))
def gather(out: Path, part: Part, site: Site, max_record_bytes: int) -> Facts:
    """Articles and definitions go to files of their own, so neither's edit changes the other's.

    The ledger indexes a page by its line in the part's XML, and LINES has each article's.
    """
    ledger, lines, definitions, called = Ledger(out), 0, 0, set[str]()
    with (
        zstd.ZstdFile(out / WIKITEXTS, "w", level=1) as wikitexts,
        zstd.ZstdFile(out / DEFINITIONS, "w", level=1) as defined,
        (out / LINES).open("wb") as article_lines,
    ):
        for piece in _pieces(part, max_record_bytes):
            first, lines = lines, lines + piece.count(b"\n")
            if not (start := PAGE_START.search(piece)):
                continue
            ledger.read += 1
            line = first + piece.count(b"\n", 0, start.start())
            try:
                page = parse_page(piece[start.start() :], max_record_bytes, site)
            except BadRow as bad:
                ledger.reject(line, bad)
                continue
            if definition := definition_in(page, site):
                definitions += 1
                defined.write(_line(*definition))
            if page.namespace != ARTICLE:
                ledger.drop(line, "other_namespace")
            elif page.redirect is not None:
                ledger.drop(line, "redirect")
            else:
                called |= keys_in(page.wikitext, site)
                wikitexts.write(_line(page.id, page.title, page.wikitext))
                article_lines.write(LINE_NUMBER.pack(line))
    (out / CALLED).write_bytes(orjson.dumps(sorted(called)))
    return ledger.close() | {"lines": lines, "definitions": definitions}


@stage("index", version=1)
def index(out: Path, local: Sequence[FileRef], others: Sequence[FileRef]) -> Facts:
    """One library from the parts' definitions. The others' only fill its gaps."""
    write_library(out / LIBRARY, _definitions(local), _definitions(others))
    return {}


@stage("select", version=1)
def select(out: Path, called: FileRef, library: FileRef) -> Facts:
    """The digests of what a part can reach, which stand for the library in its cleaning's key."""
    with closing(Library(library.path)) as definitions:
        reached = dict(definitions.reachable(orjson.loads(called.path.read_bytes())))
    (out / SELECTION).write_bytes(orjson.dumps(reached, option=orjson.OPT_SORT_KEYS))
    return {}


def rows_in(file: FileRef) -> Iterator[list[Any]]:
    with zstd.ZstdFile(file.path) as lines:
        yield from map(orjson.loads, lines) if file.size else ()


def _definitions(files: Sequence[FileRef]) -> Iterator[Definition]:
    return (Definition(*row) for file in files for row in rows_in(file))


def _pieces(part: Part, max_record_bytes: int) -> Iterator[bytes]:
    try:
        yield from split_pages(part.blocks(), max_record_bytes)
    except DataError as error:
        raise DataError(f"{part.file}: {error}") from error


def _line(*values: str | None) -> bytes:
    return orjson.dumps(values, option=orjson.OPT_APPEND_NEWLINE)
