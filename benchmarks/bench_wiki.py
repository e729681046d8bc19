"""Cleaning wikitext beside two other cleaners, and whole runs on dumps of two sizes.

Needs wiki/enwiki-shortened.xml.bz2 (gensim's test data) under TOKENKILN_TEST_DATA.
"""

import bz2
import json
import os
import re
import sys
from pathlib import Path

from benchmarks.harness import (
    GPT2,
    HERE,
    fresh,
    measure,
    peer_python,
    print_table,
    run_recipe,
    start_server,
)
from tokenkiln.wiki.pages import PAGE_START, parse_page, split_pages

DEBRIS = {
    "`thumb` options": r"thumb\|",
    "`Category:`": "Category:",
    "empty `()`": r"\(\s*\)",
    "holes before a comma": r"\w ,",
}
COPIES = (12, 48)


def main() -> None:
    if not _sample().exists():
        print(f"\nSkipped the wiki benchmark: there is no {_sample()}.")
        return
    cleaners()
    dumps()


def cleaners() -> None:
    folder, peers = (
        fresh("wiki"),
        peer_python("wiki", "mwparserfromhell==0.7.2", "wikiextractor==3.1.0"),
    )
    pages = [parse_page(xml, 2**30) for xml in _split()[1]]
    wikitexts = [page.wikitext for page in pages if not page.dropped_as]
    (source := folder / "wikitexts.json").write_text(json.dumps(wikitexts))
    megabytes, rows = sum(len(text.encode()) for text in wikitexts) / 1e6, []
    for name, python in [
        ("tokenkiln", sys.executable),
        ("wikiextractor", peers),
        ("mwparserfromhell", peers),
    ]:
        measure(python, HERE / "peers" / "wiki_cleaners.py", name, source, 3, folder / "out.json")
        result = json.loads((folder / "out.json").read_text())
        text = "\n".join(result["texts"])
        debris = [len(re.findall(pattern, text)) for pattern in DEBRIS.values()]
        sentence = re.search(r"At[^.]{0,30}, Alabama has", text)
        rows.append([name, megabytes / result["seconds"], *debris, sentence and sentence[0]])
    print_table(
        f"Cleaning {len(wikitexts)} English articles ({megabytes:.1f} MB) on one core, best of 3",
        ["cleaner", "MB/s", "× mwparserfromhell", *DEBRIS, "a sentence with {{convert}}"],
        ([name, speed, speed / rows[-1][1], *rest] for name, speed, *rest in rows),
    )


def dumps() -> None:
    header, pages = _split()
    start_server()
    rows = []
    for copies in COPIES:
        folder = fresh("wiki-dump")
        _write_multistream(folder / "dump.xml.bz2", header, pages, copies)
        recipe = {"flow": "pretrain", "sources": ["dump.xml.bz2"], "tokenizer": GPT2}
        run, megabytes = run_recipe(folder, recipe), copies * sum(map(len, pages)) / 1e6
        articles = json.loads(run.stdout)["records"]["kept"]
        rows.append([megabytes, articles, run.seconds, megabytes / run.seconds, run.peak_mb])
    print_table(
        "A multistream dump (the same pages, repeated) to GPT-2 tokens",
        ["MB of XML", "articles", "seconds", "MB/s", "peak MB"],
        rows,
    )


def _sample() -> Path:
    return Path(os.environ.get("TOKENKILN_TEST_DATA", "."), "wiki/enwiki-shortened.xml.bz2")


def _split() -> tuple[bytes, list[bytes]]:
    xml = bz2.decompress(_sample().read_bytes())
    start = PAGE_START.search(xml).start()
    return xml[:start], [piece.lstrip() for piece in split_pages([xml[start:]], 2**30)][:-1]


def _write_multistream(path: Path, header: bytes, pages: list[bytes], copies: int) -> None:
    """Each stream is packed once. A small new page follows it, so that no two parts are equal."""
    streams = [bz2.compress(b"".join(pages[at : at + 25])) for at in range(0, len(pages), 25)]
    marker = b"<page><title>T</title><id>%d</id><revision><text>%d.</text></revision></page>"
    with path.open("wb") as file:
        file.write(bz2.compress(header))
        for number, stream in enumerate(streams * copies, 10**6):
            file.write(stream + bz2.compress(marker % (number, number)))
        file.write(bz2.compress(b"</mediawiki>"))
