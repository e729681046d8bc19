"""A crawl to filtered text beside datatrove, and main text beside trafilatura.

Needs web/pages-with-gold.jsonl.zst (web-content-extraction-benchmark) under TOKENKILN_TEST_DATA.
TOKENKILN_BENCH_PAGES takes only that many pages.
"""

import gzip
import json
import os
import random
import time
from functools import cache
from pathlib import Path
from statistics import mean

from benchmarks.harness import (
    HERE,
    fresh,
    measure,
    peer_python,
    print_table,
    run_recipe,
    start_server,
)
from benchmarks.train_main_text import all_examples, fold_of, read_pages, train, word_f1
from tokenkiln.web.main_text import MainTextModel, main_blocks
from tokenkiln.web.plain_text import write_text
from tokenkiln.web.read_blocks import read_blocks
from tokenkiln.web.trees import parse_page

PEER = HERE / "peers" / "datatrove_fineweb.py"
REQUIREMENTS = (
    "datatrove==0.10.1 spacy trafilatura lxml_html_clean warcio faust-cchardet python-magic "
    "orjson regex"
)
CURATE = {"flow": "curate", "steps": ["fineweb"], "formats": ["jsonl"]}
FILES = 2
# The set's pages lost their scripts and styles, which are most of a real page's bytes.
SCRIPT = "<script>{}</script>".format(
    "".join(f'function f{n}(a){{return a<{n}?"item-{n * n}":[a]}};' for n in range(2000))
)


def main() -> None:
    if not _sample().exists():
        print(f"\nSkipped the web benchmark: there is no {_sample()}.")
        return
    crawl()
    extraction()
    rules()


def crawl() -> None:
    """Each side has a worker for each of the two files."""
    python, archives = _peer(), fresh("web-archives")
    _write_archives(archives, 1)
    out = fresh("web-peer")
    peer = measure(python, PEER, "crawl", archives, out)
    kept = sum(len(file.read_bytes().splitlines()) for file in (out / "kept").iterdir())
    pages = len(_pages())
    rows = [["datatrove", pages, kept, peer.seconds, 1.0, peer.peak_mb]]
    start_server()
    for copies in (1, 10):
        _write_archives(archives, copies)
        run = run_recipe(fresh("web"), CURATE | {"sources": [archives]}, "--workers", FILES)
        records, ratio = json.loads(run.stdout)["records"], copies * peer.seconds / run.seconds
        rows.append(
            ["tokenkiln", records["read"], records["kept"], run.seconds, ratio, run.peak_mb]
        )
    print_table(
        "WARC to text that passes FineWeb's rules, the whole command",
        ["tool", "pages", "kept", "seconds", "× datatrove's pages/s", "peak MB"],
        rows,
    )


def extraction() -> None:
    """The shipped model has seen every page, so another is trained without a quarter of them."""
    import trafilatura

    held_out = [page for page in _pages() if fold_of(page) == 0]
    model = MainTextModel.of(train(all_examples([page for page in _pages() if fold_of(page) != 0])))
    rows = []
    for name, extract in [
        ("trafilatura", lambda html: trafilatura.extract(html) or ""),
        ("tokenkiln", lambda html: write_text(main_blocks(read_blocks(parse_page(html)), model))),
    ]:
        started = time.process_time()
        texts = [extract(_whole(page)) for page in held_out]
        speed = len(texts) / (time.process_time() - started)
        scores = [word_f1(text, page["gold"]) for text, page in zip(texts, held_out, strict=True)]
        articles = [
            s for s, page in zip(scores, held_out, strict=True) if page["type"] == "article"
        ]
        rows.append([name, f"{mean(scores):.3f}", f"{mean(articles):.3f}", speed])
    print_table(
        f"Main text of {len(held_out)} pages from domains held out of training, on one core",
        ["extractor", "word F1", "F1 on articles", "pages/s", "× trafilatura"],
        ([*row, row[-1] / rows[0][-1]] for row in rows),
    )


def rules() -> None:
    folder, texts = fresh("web-rules"), [page["gold"] for page in _pages()[::2] if page["gold"]]
    (folder / "texts.json").write_text(json.dumps(texts))
    measure(_peer(), PEER, "verdicts", folder / "texts.json", folder / "verdicts.json")
    peer = json.loads((folder / "verdicts.json").read_text())
    rows = (json.dumps({"n": n, "text": text}) for n, text in enumerate(texts))
    (folder / "texts.jsonl").write_text("\n".join(rows))
    start_server()
    run_recipe(folder, CURATE | {"sources": ["texts.jsonl"]})
    files = (folder / "out").glob("train/*.jsonl")
    kept = {json.loads(line)["n"] for file in files for line in file.read_bytes().splitlines()}
    same = sum((n in kept) == verdict for n, verdict in enumerate(peer))
    print_table(
        "FineWeb's rules on the same texts",
        ["texts", "datatrove keeps", "tokenkiln keeps", "same verdict"],
        [[len(texts), sum(peer), len(kept), f"{same / len(texts):.2%}"]],
    )


def _peer() -> Path:
    return peer_python("web", *REQUIREMENTS.split())


def _sample() -> Path:
    return Path(os.environ.get("TOKENKILN_TEST_DATA", "."), "web/pages-with-gold.jsonl.zst")


@cache
def _pages() -> list[dict]:
    pages = read_pages(_sample())
    return pages[:: max(1, len(pages) // int(os.environ.get("TOKENKILN_BENCH_PAGES", 10**6)))]


def _whole(page: dict) -> str:
    return page["html"].replace("</head>", f"{SCRIPT}</head>", 1)


@cache
def _member(number: int) -> bytes:
    page = _pages()[number]
    body = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + _whole(page).encode()
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:page:{number}>\r\n"
        f"WARC-Date: 2025-01-01T00:00:00Z\r\nWARC-Target-URI: {page['url'] or 'http://example.com'}\r\n"
        "WARC-Identified-Payload-Type: text/html\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return gzip.compress(head.encode() + body + b"\r\n\r\n", 4)


def _write_archives(folder: Path, copies: int) -> None:
    """Each copy is in another order, so that no two shards are equal."""
    for part in range(FILES):
        own = list(range(part, len(_pages()), FILES))
        with (folder / f"{part}.warc.gz").open("wb") as file:
            for copy in range(copies):
                file.writelines(map(_member, random.Random(copy).sample(own, len(own))))
