"""Near deduplication: `speed` and accuracy on planted pairs beside datatrove, and `memory`.

To try it on fewer documents, set TOKENKILN_BENCH_DOCUMENTS.
"""

import os
import random
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import orjson

from benchmarks.harness import (
    GPT2,
    HERE,
    Measurement,
    corpus,
    fresh,
    measure,
    peer_python,
    print_table,
    run_recipe,
    start_server,
)

DATATROVE = ("datatrove==0.10.1", "orjson", "regex", "xxhash<4", "spacy>=3.8", "tokenizers")
DOCUMENTS = int(os.environ.get("TOKENKILN_BENCH_DOCUMENTS", 0)) or None
RANGES = {
    "above 0.9": (0.9, 1),
    "0.8 to 0.9": (0.8, 0.9),
    "0.6 to 0.8": (0.6, 0.8),
    "below 0.6": (0, 0.6),
}
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
Pair = tuple[str, str, float]


def main() -> None:
    speed()
    memory()


def texts() -> Iterator[str]:
    with corpus().open("rb") as lines:
        yield from (orjson.loads(line)["text"] for line in islice(lines, DOCUMENTS))


def write(path: Path, documents: Iterable[str]) -> Path:
    with path.open("wb") as file:
        file.writelines(orjson.dumps({"text": text}) + b"\n" for text in documents)
    return path


def similarity(first: str, second: str) -> float:
    """The exact Jaccard index of five-word shingles, by code that shares nothing with ours."""
    words = (_WORD.findall(text.lower()) for text in (first, second))
    one, other = ({tuple(own[at : at + 5]) for at in range(len(own) - 4)} for own in words)
    return len(one & other) / len(one | other)


def planted(documents: list[str]) -> list[Pair]:
    """For every tenth document of 50 words or more, a copy with some words replaced."""
    rng, pairs = random.Random(0), []
    for text in documents[::10]:
        if len(places := [found.span() for found in _WORD.finditer(text)]) >= 50:
            count = max(1, round(len(places) * rng.choice([0.01, 0.03, 0.1]) * rng.uniform(0.3, 1)))
            copy = text
            for start, end in sorted(rng.sample(places, count), reverse=True):
                copy = f"{copy[:start]} w{rng.randrange(10**6)} {copy[end:]}"
            pairs.append((text, copy, similarity(text, copy)))
    return pairs


def ours(folder: Path, source: Path) -> Measurement:
    recipe = {"flow": "pretrain", "sources": [source], "tokenizer": GPT2, "dedup": "near"}
    return run_recipe(folder, recipe | {"formats": ["npy", "jsonl"]})


def merged_shares(pairs: list[Pair], files: Iterable[Path]) -> list[str]:
    """For each range of similarity, the share of pairs of which one at most was kept."""
    kept = {orjson.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()}
    shares = []
    for low, high in RANGES.values():
        merged = [a not in kept or b not in kept for a, b, value in pairs if low < value <= high]
        shares.append(f"{sum(merged) / len(merged):.1%} of {len(merged):,}")
    return shares


def speed() -> None:
    """Ours also tokenises, shuffles and writes the tokens. datatrove only deduplicates."""
    python, documents = peer_python("datatrove-minhash", *DATATROVE), list(texts())
    pairs, halves = planted(documents), fresh("halves")
    documents += [copy for _, copy, _ in pairs]
    random.Random(0).shuffle(documents)
    for number in (0, 1):  # datatrove gives a file to each worker
        write(halves / f"{number}.jsonl", documents[number::2])

    start_server()
    folder, out = fresh("ours"), fresh("peer")
    runs = {
        "tokenkiln, tokenising too": (ours(folder, halves), folder.glob("out/train/*.jsonl")),
        "datatrove": (
            datatrove := measure(python, HERE / "peers/datatrove_minhash.py", halves, out),
            out.glob("kept/*.jsonl"),
        ),
    }
    print_table(
        f"Near duplicates among {len(documents):,} documents, and planted pairs merged",
        ["Method", "Seconds", "Speed against datatrove", "Peak MB", *RANGES],
        [
            (
                name,
                run.seconds,
                f"{datatrove.seconds / run.seconds:.1f}×",
                round(run.peak_mb),
                *merged_shares(pairs, files),
            )
            for name, (run, files) in runs.items()
        ],
    )


def memory() -> None:
    """Marked copies of the corpus, so that the clusters grow as well as the input."""
    start_server()
    rows = []
    for copies in (1, 4):
        marked = (f"Copy {copy}. {text}" for copy in range(copies) for text in texts())
        source = write((folder := fresh("scaling")) / "corpus.jsonl", marked)
        run = ours(folder, source)
        records = orjson.loads(run.stdout)["records"]
        sizes = (round(source.stat().st_size / 1e6), records["read"], records["kept"])
        rows.append((*sizes, run.seconds, round(run.peak_mb)))
    shutil.rmtree(folder)
    print_table(
        "Near deduplication as the input grows", ["MB", "Read", "Kept", "Seconds", "Peak MB"], rows
    )
