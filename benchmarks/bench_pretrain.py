"""JSONL to shuffled GPT-2 tokens: `speed` beside the peers, `exactness`, `scaling`, `index`."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tokenkiln
from benchmarks.harness import (
    GPT2,
    HERE,
    TOKENKILN,
    Measurement,
    corpus,
    fresh,
    measure,
    peer_python,
    print_table,
    run_recipe,
    start_server,
    stop_server,
)

DATATROVE = ("datatrove==0.10.1", "tokenizers>=0.23,<1", "orjson", "regex")


def main() -> None:
    speed()
    exactness()
    scaling()
    index()


def ours(folder: Path, source: Path) -> Measurement:
    return run_recipe(folder, {"flow": "pretrain", "sources": [source], "tokenizer": GPT2})


def median_of(runs: Iterable[Measurement]) -> Measurement:
    ordered = sorted(runs, key=lambda run: run.seconds)
    return ordered[len(ordered) // 2]


def speed() -> None:
    tokenizer, peers = hf_hub_download(GPT2, "tokenizer.json"), HERE / "peers"
    python, halves = peer_python("datatrove", *DATATROVE), fresh("halves")
    lines = corpus().read_bytes().splitlines(keepends=True)
    for number in (0, 1):  # datatrove gives a file to each worker
        (halves / f"{number}.jsonl").write_bytes(b"".join(lines[number::2]))

    def script(name: str) -> Measurement:
        return measure(sys.executable, peers / f"{name}.py", corpus(), tokenizer, fresh("peer"))

    stop_server()
    fresh("home")
    cold = ours(fresh("ours"), corpus())
    # Ours runs on both sides of datatrove, so that a drift in the machine's speed favours neither.
    runs = [ours(fresh("ours"), corpus()) for _ in range(3)]
    datatrove = measure(python, peers / "datatrove_tokenize.py", halves, tokenizer, fresh("peer"))
    runs += [ours(folder := fresh("ours"), corpus()) for _ in range(2)]
    results = {
        "tokenkiln, server up (median of 5)": median_of(runs),
        "tokenkiln, first run ever, server cold": cold,
        "tokenkiln, unchanged rerun": median_of(ours(folder, corpus()) for _ in range(3)),
        "datatrove": datatrove,
        "the floor (median of 3)": median_of(script("floor") for _ in range(3)),
    }
    print_table(
        "Pretraining",
        ["Method", "Seconds", "Speed against datatrove", "Peak MB"],
        [
            (name, run.seconds, f"{datatrove.seconds / run.seconds:.1f}×", round(run.peak_mb))
            for name, run in results.items()
        ],
    )
    print(f"\nOur five runs: {', '.join(f'{run.seconds:.1f}' for run in runs)} s")
    print(f"--help: {median_of(measure(TOKENKILN, '--help') for _ in range(5)).seconds:.2f} s")


def texts() -> Iterator[str]:
    with corpus().open("rb") as lines:
        yield from (orjson.loads(line)["text"] for line in lines)


def exactness() -> None:
    ours(folder := fresh("ours"), corpus())
    reference = Tokenizer.from_file(hf_hub_download(GPT2, "tokenizer.json"))
    reference.encode_special_tokens = True
    end, remaining, expected = reference.token_to_id("<|endoftext|>"), texts(), Counter[bytes]()
    while batch := list(islice(remaining, 1000)):
        for encoding in reference.encode_batch_fast(batch, add_special_tokens=False):
            expected[np.array([*encoding.ids, end], np.uint16).tobytes()] += 1
    found = Counter(record.tobytes() for record in tokenkiln.open(folder / "out")["train"])
    if found != expected:
        sys.exit(f"{(expected - found).total():,} documents differ from the reference")
    print(f"\nAll {found.total():,} documents have the reference's ids.")


def index(source: Path | None = None) -> None:
    """What the index costs. It can't be turned off, so a rerun builds it alone."""
    source = source or corpus()
    start_server()
    whole = median_of(ours(fresh("ours"), source) for _ in range(3))
    ours(folder := fresh("ours"), source)

    def rebuilding(*stages: str) -> Measurement:
        for stage in stages:
            shutil.rmtree(folder / "workspace" / "cache" / stage)
        return ours(folder, source)

    # Both rebuild `count`, which is next to nothing, so that both start a worker.
    pairs = [(rebuilding("count", "origins", "to_index"), rebuilding("count")) for _ in range(5)]
    built, cached = (median_of(runs).seconds for runs in zip(*pairs, strict=True))
    size = sum(path.stat().st_size for path in (folder / "out" / "index").iterdir())
    records = len(tokenkiln.open(folder / "out")["train"])
    share = f"{(built - cached) / whole.seconds:.1%}"
    print_table(
        "The index",
        ["Records", "Run's seconds", "Index's seconds", "Share, at most", "Bytes a record"],
        [(f"{records:,}", whole.seconds, f"{built - cached:.2f}", share, size / records)],
    )


def _marked(copy: int) -> Iterator[str]:
    """The corpus with each document's paragraphs rotated and marked, so that no two are equal."""
    for text in texts():
        paragraphs = text.split("\n\n")
        turn = copy % len(paragraphs)
        yield "\n\n".join([f"Copy {copy}.", *paragraphs[turn:], *paragraphs[:turn]])


def _short(copy: int) -> Iterator[str]:
    pieces = (text[at : at + 40] for text in texts() for at in range(0, len(text), 40))
    return (f"{copy} {piece}" for piece in islice(pieces, 1_000_000))


def scaling() -> None:
    start_server()
    rows = []
    for name, copy_of in (("documents", _marked), ("rows of 40 characters", _short)):
        runs = []
        for copies in (1, 10):
            source, records = (folder := fresh("scaling")) / "corpus.jsonl", 0
            with source.open("wb") as file:
                for copy in range(copies):
                    for text in copy_of(copy):
                        file.write(orjson.dumps({"text": text}) + b"\n")
                        records += 1
            runs.append(run := ours(folder, source))
            growth = (
                f"{run.seconds / runs[0].seconds:.1f}×",
                f"{run.peak_mb / runs[0].peak_mb:.2f}×",
            )
            megabytes = round(source.stat().st_size / 1e6)
            rows.append(
                (f"{records:,} {name}", megabytes, run.seconds, round(run.peak_mb), *growth)
            )
    shutil.rmtree(folder)
    print_table("Scaling", ["Input", "MB", "Seconds", "Peak MB", "Time", "Memory"], rows)
