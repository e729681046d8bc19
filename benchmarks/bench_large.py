"""One large run: zst files through four steps and near deduplication to tokens.

It needs three times its size of free disk, so it runs only by name.
Set TOKENKILN_BENCH_GB for another size than 20.
"""

import json
import os
import shutil
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import orjson

from benchmarks.bench_dedup import texts
from benchmarks.bench_scale import FOUR_STEPS, pretraining, workspace_bytes
from benchmarks.harness import WORK, corpus, fresh, print_table, run_recipe, start_server
from tokenkiln.base.zstd import zstd

_BYTES = float(os.environ.get("TOKENKILN_BENCH_GB", 20)) * 1e9
_GAPS_FILLED = 0.12  # two variants of a document then share a fifth of their five-word runs


def write_pair(folder: Path, number: int) -> int:
    """A variant of the corpus with short words put in at random, and a near copy of that."""
    lines = np.frombuffer(b"".join(orjson.dumps({"text": t}) + b"\n" for t in texts()), np.uint8)
    random, gaps = np.random.default_rng(number), np.flatnonzero(lines == ord(" "))
    gaps = gaps[random.random(len(gaps)) < _GAPS_FILLED]
    words = np.full((len(gaps), 2), ord(" "), np.uint8)
    words[:, 1] = random.integers(ord("a"), ord("z") + 1, len(gaps))
    variant = np.insert(lines, np.repeat(gaps, 2), words.ravel()).tobytes()
    near_copy = variant.replace(b'{"text":"', b'{"text":"Again: ')
    for name, content in (("a", variant), ("b", near_copy)):
        (folder / f"{number:03d}{name}.jsonl.zst").write_bytes(zstd.compress(content))
    return len(variant) + len(near_copy)


def main() -> None:
    pairs = round(_BYTES / (2.07 * corpus().stat().st_size))
    folder = fresh("large")
    if (free := shutil.disk_usage(WORK).free) < 3 * _BYTES:
        sys.exit(f"This needs {3 * _BYTES / 1e9:.0f} GB of disk, and {free / 1e9:.0f} are free.")
    (sources := folder / "sources").mkdir()
    with ProcessPoolExecutor() as pool:
        size = sum(pool.map(write_pair, [sources] * pairs, range(pairs)))
    recipe = pretraining(sources, steps=[*FOUR_STEPS, {"dedup": "near"}])
    start_server()
    free_disk, done = [shutil.disk_usage(WORK).free], threading.Event()

    def watch_disk() -> None:
        while not done.wait(1):
            free_disk.append(shutil.disk_usage(WORK).free)

    threading.Thread(target=watch_disk, daemon=True).start()
    first = run_recipe(folder, recipe, "--workers", 2)
    done.set()
    again, summary = run_recipe(folder, recipe, "--workers", 2), json.loads(first.stdout)

    def gigabytes(name: str) -> float:
        return sum(path.stat().st_size for path in (folder / name).rglob("*")) / 1e9

    figures = {
        "GB of text": size / 1e9,
        "GB of zst files": gigabytes("sources"),
        "Shards": summary["stages"]["tokenize"]["built"],
        "Rows read": summary["records"]["read"],
        "Rows kept": summary["records"]["kept"],
        "Tokens": summary["splits"]["train"]["tokens"],
        "Seconds": first.seconds,
        "Peak MB": first.peak_mb,
        "Peak MB of the flow's process": first.own_mb,
        "Peak GB of disk, beside the sources": (free_disk[0] - min(free_disk)) / 1e9,
        "Workspace GB": workspace_bytes(folder) / 1e9,
        "Output GB": gigabytes("out"),
        "Unchanged rerun, seconds": again.seconds,
    }
    print_table("One large run, with two workers", ["Figure", "Value"], figures.items())
