"""The stages that turn a part's wikitext into articles. No tokenizer is in their keys."""

import io
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import orjson

from tokenkiln.records.cutting import write_shard, written_shard
from tokenkiln.records.ledger import Ledger, verdicts_of
from tokenkiln.records.rows import Dropped
from tokenkiln.store.files import UNKEYED, FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry
from tokenkiln.wiki.cleaner import Cleaner, Style
from tokenkiln.wiki.definitions import Library, UnforeseenError
from tokenkiln.wiki.site import Site
from tokenkiln.wiki.template_index import rows_in
from tokenkiln.wiki.whole_sentences import Losses

DEFERRED = "deferred"
_VERSION = 9
_LIBRARIES = ("babel", "opencc", "sentencex", "unicodedata")


@dataclass(frozen=True)
class Selection:
    """The definitions that a part's articles name, directly or not. No other is read."""

    digests: FileRef
    library: FileRef = field(metadata=UNKEYED)

    def open(self) -> Library:
        return Library(self.library.path, orjson.loads(self.digests.path.read_bytes()))


@stage("clean", version=_VERSION, libraries=_LIBRARIES)
def clean(
    out: Path, wikitexts: FileRef, selection: Selection | None, site: Site, style: Style
) -> Facts:
    """An article that computes the name of an unselected definition is DEFERRED to `finish`."""
    ledger = Ledger(out)
    with closing(selection.open() if selection else Library()) as library:
        cleaner = Cleaner(site, style, library)
        pages = enumerate(rows_in(wikitexts))
        articles = (_article(cleaner, ledger, number, *page) for number, page in pages)
        shard = write_shard(out, chain.from_iterable(articles))
    return shard | ledger.close() | {"losses": vars(cleaner.losses)}


@stage("finish", version=_VERSION, libraries=_LIBRARIES)
def finish(
    out: Path, wikitexts: FileRef, cleaned: Entry, library: FileRef, site: Site, style: Style
) -> Facts:
    """What `clean` gave, with its deferred articles, which can depend on any definition."""
    ledger = Ledger(out)
    reasons = {int(at): why for why, indexes in verdicts_of(cleaned).items() for at in indexes}
    done = io.BytesIO(written_shard(cleaned).read())

    def articles(cleaner: Cleaner) -> Iterator[bytes]:
        for number, page in enumerate(rows_in(wikitexts)):
            if number not in reasons:
                yield done.readline()
            elif reasons[number] == DEFERRED:
                yield from _article(cleaner, ledger, number, *page)
            else:
                ledger.drop(number, reasons[number])

    with closing(Library(library.path)) as definitions:
        cleaner = Cleaner(site, style, definitions)
        cleaner.losses.add(Losses(**cleaned.facts["losses"]))
        shard = write_shard(out, articles(cleaner))
    return shard | ledger.close() | {"losses": vars(cleaner.losses)}


def _article(
    cleaner: Cleaner, ledger: Ledger, number: int, page_id: str, title: str, wikitext: str
) -> Iterator[bytes]:
    try:
        if not (text := cleaner.clean(wikitext, title)):
            raise Dropped("blank")
    except Dropped as dropped:
        ledger.drop(number, str(dropped))
    except UnforeseenError:
        ledger.drop(number, DEFERRED)
    else:
        url, shown = cleaner.site.url_of(title), cleaner.title(title, wikitext)
        row = {"id": page_id, "title": shown, "url": url, "text": text}
        yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
