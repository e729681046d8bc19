"""What compressed `inputs`, `refreshes` and many `shards` cost, as ratios to the plain case.

To try it on fewer documents, set TOKENKILN_BENCH_DOCUMENTS.
"""

import json
import os
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import GPT2, corpus, fresh, print_table, run_recipe, start_server
from tokenkiln.base.zstd import zstd
from tokenkiln.store.files import files_under

FOUR_STEPS = [
    "normalize",
    {"measure": "characters"},
    {"keep": {"characters": {"min": 200}}},
    "dedup",
]
_DOCUMENTS = int(os.environ.get("TOKENKILN_BENCH_DOCUMENTS", 0)) or None
_CORPUS_BYTES, _MANY_SHARDS, _REFRESHES, _ROUNDS = 174_000_000, 10_000, 10, 3


def main() -> None:
    inputs()
    refreshes()
    shards()


@cache
def sources() -> dict[str, Path]:
    """The corpus as plain JSONL, and as the two libraries write it by default."""
    folder = fresh("scale-sources")
    with corpus().open("rb") as file:
        lines = list(islice(file, _DOCUMENTS))
    (plain := folder / "corpus.jsonl").write_bytes(b"".join(lines))
    (packed := folder / "corpus.jsonl.zst").write_bytes(zstd.compress(b"".join(lines)))
    table = folder / "corpus.parquet"
    pq.write_table(pa.Table.from_pylist(list(map(orjson.loads, lines))), table)
    return {"JSONL": plain, "zst": packed, "Parquet": table}


def pretraining(source: Path, **keys: object) -> dict[str, Any]:
    return {"flow": "pretrain", "sources": [source], "tokenizer": GPT2} | keys


def workspace_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_under(folder / "workspace").values())


def inputs() -> None:
    files, rows = sources(), []
    start_server()
    for title, steps in (("None", []), ("Four", FOUR_STEPS)):
        seconds: dict[str, list[float]] = {name: [] for name in files}
        stored = {}
        for _ in range(_ROUNDS):  # in turns, so that a drift in the machine's speed favours none
            for name, source in files.items():
                folder = fresh("scale")
                seconds[name].append(run_recipe(folder, pretraining(source, steps=steps)).seconds)
                stored[name] = workspace_bytes(folder)
        for name, source in files.items():
            best, added = min(seconds[name]), stored[name] - stored["JSONL"]
            slower, size = best / min(seconds["JSONL"]), source.stat().st_size
            sizes = size / 1e6, stored[name] / 1e6, f"{added / size:.2f}×"
            rows.append((title, name, best, f"{slower:.2f}×", *sizes))
    header = ["Steps", "Input", "Seconds", "Against JSONL", "Input MB", "Workspace MB"]
    print_table(f"`pretrain`, best of {_ROUNDS}", [*header, "Added, against the input"], rows)


def refreshes() -> None:
    """Each appends a hundred rows to the zst file."""
    folder, sizes, seconds = fresh("scale"), [], []
    (source := folder / "corpus.jsonl.zst").write_bytes(sources()["zst"].read_bytes())
    start_server()
    for night in range(_REFRESHES + 1):
        seconds.append(run_recipe(folder, pretraining(source)).seconds)
        sizes.append(workspace_bytes(folder))
        rows = (orjson.dumps({"text": f"Row {n} of night {night}."}) + b"\n" for n in range(100))
        with source.open("ab") as file:
            file.write(zstd.compress(b"".join(rows)))
    print_table(
        "Refreshes of a zst file",
        ["Refreshes", "Seconds", "Workspace MB", "Against one"],
        [
            (n, seconds[n], sizes[n] / 1e6, f"{sizes[n] / sizes[1]:.2f}×")
            for n in (0, 1, _REFRESHES)
        ],
    )


def shards() -> None:
    source, measured = sources()["JSONL"], []
    start_server()
    for keys in ({}, {"shard_bytes": _CORPUS_BYTES // _MANY_SHARDS}):
        folder, recipe = fresh("scale"), pretraining(source, steps=FOUR_STEPS, **keys)
        first = run_recipe(folder, recipe)
        again = min(run_recipe(folder, recipe).seconds for _ in range(2))
        count = json.loads(first.stdout)["stages"]["tokenize"]["built"]
        measured.append((count, first, again, len(files_under(folder / "workspace"))))
    _, few_first, few_again, _ = measured[0]
    print_table(
        "`pretrain` with four steps",
        ["Shards", "Seconds", "Ratio", "Unchanged", "Ratio", "Files for a shard", "Peak MB"],
        [
            (
                *(f"{count:,}", first.seconds, f"{first.seconds / few_first.seconds:.1f}×"),
                *(again, f"{again / few_again:.1f}×", files / count, round(first.peak_mb)),
            )
            for count, first, again, files in measured
        ],
    )
