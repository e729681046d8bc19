"""Near deduplication: `speed` and accuracy on planted pairs beside datatrove, and `memory`.

`substrings` times repeated passages beside pydivsufsort, and `choosing` gives the memory of that
and of `top` at one and ten times the corpus.

To try it on fewer documents, set TOKENKILN_BENCH_DOCUMENTS.
"""

import os
import random
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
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
_PEER_STRIDE = 5  # datatrove would take minutes over the whole corpus
_WORKERS = 2
_SUBSTRINGS: dict[str, object] = {"dedup": "substrings"}
_KEPT = "out/train/*.jsonl"
Pair = tuple[str, str, float]


def main() -> None:
    speed()
    memory()
    substrings()
    choosing()


def texts(stride: int = 1) -> Iterator[str]:
    with corpus().open("rb") as lines:
        yield from (orjson.loads(line)["text"] for line in islice(lines, 0, DOCUMENTS, stride))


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


def with_copies(documents: list[str]) -> tuple[list[str], list[Pair]]:
    """The documents shuffled, followed by the planted copies, and the pairs."""
    random.Random(0).shuffle(documents)
    pairs = planted(documents)
    return documents + [copy for _, copy, _ in pairs], pairs


def ours(folder: Path, source: Path) -> Measurement:
    recipe = {"flow": "pretrain", "sources": [source], "tokenizer": GPT2, "dedup": "near"}
    return run_recipe(folder, recipe | {"formats": ["npy", "jsonl"]}, "--workers", _WORKERS)


def merged_shares(pairs: list[Pair], files: Iterable[Path]) -> list[str]:
    """For each range of similarity, the share of pairs of which one at most was kept.

    That counts a pair whose original resembles some third document, so it errs on the high side.
    """
    kept = {orjson.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()}
    shares = []
    for low, high in RANGES.values():
        merged = [a not in kept or b not in kept for a, b, value in pairs if low < value <= high]
        shares.append(f"{sum(merged) / len(merged):.1%} of {len(merged):,}")
    return shares


def speed() -> None:
    """The same files, shingles, threshold and workers. Ours also tokenises and shuffles."""
    python, halves = peer_python("datatrove-minhash", *DATATROVE), fresh("halves")
    documents, pairs = with_copies(list(texts(_PEER_STRIDE)))
    for number in range(_WORKERS):  # datatrove gives a file to each worker
        write(halves / f"{number}.jsonl", documents[number::_WORKERS])
    megabytes = sum(file.stat().st_size for file in halves.iterdir()) / 1e6

    start_server()
    folder, out = fresh("ours"), fresh("peer")
    runs = {
        "tokenkiln, tokenising too": (ours(folder, halves), folder.glob(_KEPT)),
        "datatrove": (
            datatrove := measure(python, HERE / "peers/datatrove_minhash.py", halves, out),
            out.glob("kept/*.jsonl"),
        ),
    }
    print_table(
        f"Near duplicates in {megabytes:.0f} MB ({len(documents):,} documents), and pairs merged",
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
    """The whole corpus, then with marked copies of it, so that the clusters grow with the input."""
    documents, pairs = with_copies(list(texts()))
    start_server()
    rows = []
    for copies in (1, 3):
        marked = (f"Copy {copy}. {text}" for copy in range(1, copies) for text in documents)
        source = write((folder := fresh("scaling")) / "corpus.jsonl", chain(documents, marked))
        run = ours(folder, source)
        records = orjson.loads(run.stdout)["records"]
        sizes = (round(source.stat().st_size / 1e6), records["read"], records["kept"])
        merged = merged_shares(pairs, folder.glob(_KEPT))
        rows.append((*sizes, run.seconds, round(run.peak_mb), *merged))
    shutil.rmtree(folder)
    header = ["MB", "Read", "Kept", "Seconds", "Peak MB", *RANGES]
    print_table("Near deduplication as the input grows, and pairs merged", header, rows)


def curate(folder: Path, source: Path, step: dict[str, object], form: str = "jsonl") -> Measurement:
    """With an empty cache."""
    for name in ("workspace", "out"):
        shutil.rmtree(folder / name, ignore_errors=True)
    recipe = {"flow": "curate", "sources": [source], "steps": [step], "formats": [form]}
    return run_recipe(folder, recipe, "--workers", _WORKERS)


def substrings() -> None:
    """The whole command, beside only the two arrays from which a cut could be worked out."""
    source = write((folder := fresh("substrings")) / "corpus.jsonl", texts())
    start_server()
    curate(folder, write(folder / "few.jsonl", islice(texts(), 9)), _SUBSTRINGS)  # numba compiles
    peer = measure(sys.executable, HERE / "peers/suffix_array.py", source)
    rows = [("pydivsufsort: suffix array and LCP", float(peer.stdout), "1.0×", round(peer.peak_mb))]
    for form in ("jsonl", "parquet"):
        run = curate(folder, source, _SUBSTRINGS, form)
        speed_up = f"{float(peer.stdout) / run.seconds:.1f}×"
        rows.append((f"tokenkiln, to {form}", run.seconds, speed_up, round(run.peak_mb)))
    title = f"Repeated passages in {source.stat().st_size / 1e6:.0f} MB"
    shutil.rmtree(folder)
    print_table(title, ["Method", "Seconds", "Speed", "Peak MB"], rows)


def choosing() -> None:
    """Copies differ by a mark, so nine tenths of the large corpus are repeats.

    One group holds nine rows in ten, and each other row is a group.
    """
    start_server()
    steps = {
        "substrings": _SUBSTRINGS,
        "top": {"top": {"fraction": 0.1, "of": "score", "per": "topic"}},
    }
    rows, rng = [], random.Random(0)
    for copies in (1, 10):
        source = (folder := fresh("choosing")) / "corpus.jsonl"
        marked = (f"Copy {copy}. {text}" for copy in range(copies) for text in texts())
        with source.open("wb") as file:
            for number, text in enumerate(marked):
                row = {"text": text, "score": rng.random(), "topic": 0 if number % 10 else number}
                file.write(orjson.dumps(row) + b"\n")
        for name, step in steps.items():
            run = curate(folder, source, step)
            records = orjson.loads(run.stdout)["records"]
            sizes = (round(source.stat().st_size / 1e6), records["read"], records["kept"])
            rows.append((name, *sizes, run.seconds, round(run.peak_mb)))
    shutil.rmtree(folder)
    header = ["Step", "MB", "Read", "Kept", "Seconds", "Peak MB"]
    print_table("Repeated passages and `top` as the input grows", header, rows)
