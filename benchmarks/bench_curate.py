"""Six steps: their `speed` beside datatrove, first and after a new threshold; and their `memory`.

`rules` times `fineweb` and `measure` against a run with no steps.

To try it on fewer documents, set TOKENKILN_BENCH_DOCUMENTS.
"""

import os
import shutil
from pathlib import Path

import orjson
import pyarrow.parquet as pq

from benchmarks.bench_dedup import texts, write
from benchmarks.harness import (
    HERE,
    Measurement,
    fresh,
    measure,
    peer_python,
    print_table,
    run_recipe,
    start_server,
)

DATATROVE = (
    "datatrove==0.10.1",
    "orjson",
    "regex",
    "xxhash<4",
    "tokenizers",
    "pyarrow",
    "py3langid<0.5",
)
_WORKERS = 2
_LEAST, _NEW_LEAST = 500, 800


def main() -> None:
    speed()
    rules()
    memory()


def steps(least_characters: int) -> list[object]:
    return [
        "normalize",
        {"regex": r"https?://\S+"},
        "language",
        {"measure": "characters"},
        {"keep": {"language_score": {"min": 0.5}, "characters": {"min": least_characters}}},
        {"redact": ["email", "ip"]},  # what datatrove's PIIFormatter looks for
        "dedup",
    ]


def ours(folder: Path, source: Path, least_characters: int) -> Measurement:
    recipe = {"flow": "curate", "sources": [source], "steps": steps(least_characters)}
    return run_recipe(folder, recipe, "--workers", _WORKERS)


def rows_in(folder: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in folder.glob("*.parquet"))


def speed() -> None:
    """The same files, rules, model and workers. datatrove has no cache, so one run serves both."""
    python = peer_python("datatrove-curate", *DATATROVE)
    halves, documents = fresh("halves"), list(texts())
    for number in range(_WORKERS):  # datatrove gives a file to each worker
        write(halves / f"{number}.jsonl", documents[number::_WORKERS])
    megabytes = sum(file.stat().st_size for file in halves.iterdir()) / 1e6

    start_server()
    folder, out, rows = fresh("ours"), fresh("peer"), []
    peer = measure(python, HERE / "peers/datatrove_curate.py", halves, out, _LEAST)
    rows.append(("datatrove", peer.seconds, "1.0×", round(peer.peak_mb), rows_in(out / "kept")))
    for name, least in (("tokenkiln", _LEAST), ("tokenkiln, after a new threshold", _NEW_LEAST)):
        run = ours(folder, halves, least)
        ratio, kept = f"{peer.seconds / run.seconds:.1f}×", rows_in(folder / "out/train")
        rows.append((name, run.seconds, ratio, round(run.peak_mb), kept))
    header = ["Seconds", "Speed against datatrove", "Peak MB", "Rows kept"]
    print_table(f"Six steps on {megabytes:.0f} MB, to Parquet", ["Run", *header], rows)


def rules() -> None:
    """Each in a new workspace. The first `fineweb` compiles its loops, as after an installation."""
    source, rows = write(fresh("whole") / "corpus.jsonl", texts()), []
    start_server()
    os.environ["NUMBA_CACHE_DIR"] = str(fresh("numba"))
    for name, listed in (
        ("no steps", []),
        ("fineweb, with compiling", ["fineweb"]),
        ("fineweb", ["fineweb"]),
        ("measure", ["measure"]),
    ):
        folder, recipe = fresh("ours"), {"flow": "curate", "sources": [source], "steps": listed}
        run = run_recipe(folder, recipe, "--workers", _WORKERS)
        ratio = run.seconds / (rows[0][1] if rows else run.seconds)
        kept = rows_in(folder / "out/train")
        rows.append((name, run.seconds, f"{ratio:.1f}×", round(run.peak_mb), kept))
    del os.environ["NUMBA_CACHE_DIR"]
    header = ["Steps", "Seconds", "Against no steps", "Peak MB", "Rows kept"]
    print_table(f"Rules on {source.stat().st_size / 1e6:.0f} MB, to Parquet", header, rows)


def memory() -> None:
    """Ten marked copies of the corpus, so that deduplication leaves them all."""
    documents, folder = list(texts()), fresh("scaling")
    marked = (f"Copy {copy}. {text}" for copy in range(10) for text in documents)
    source = write(folder / "corpus.jsonl", marked)
    start_server()
    run, megabytes = ours(folder, source, _LEAST), round(source.stat().st_size / 1e6)
    records = orjson.loads(run.stdout)["records"]
    shutil.rmtree(folder)
    row = (megabytes, records["read"], records["kept"], run.seconds, round(run.peak_mb))
    print_table("The same at ten times", ["MB", "Read", "Kept", "Seconds", "Peak MB"], [row])
