"""Real tokens a second on one core: `proteins` beside `datasets`, and `blocks` beside LitData.

`steps` is the time that `records_at` takes.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from datasets import load_dataset
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, DataCollatorForLanguageModeling

from benchmarks.harness import GPT2, HERE, WORK, corpus, fresh, measure, print_table, run_recipe
from tests.loader_kit import prepared
from tokenkiln.loaders import Loader, RawText, bshd_loader, thd_loader
from tokenkiln.records.ragged import offsets_from
from tokenkiln.store.files import read_json, write_json

ESM2 = "facebook/esm2_t6_8M_UR50D"
LITDATA = ("litdata==0.2.76", "lightning-utilities", "obstore", "tifffile")
SECONDS = float(os.environ.get("TOKENKILN_BENCH_SECONDS", 4))
LENGTH, ROWS = 1024, 8
RECORDS = [int(n) for n in os.environ.get("TOKENKILN_BENCH_RECORDS", "1000000 10000000").split()]


def main() -> None:
    proteins()
    blocks()
    steps()


def timed(batches: Iterator[tuple[int, int]]) -> tuple[float, float]:
    """Real tokens a second, and their percentage of the batches. The first batch is timed too."""
    torch.set_num_threads(1)
    real, slots, started = 0, 0, time.perf_counter()
    for tokens, size in batches:
        real, slots = real + tokens, slots + size
        if (seconds := time.perf_counter() - started) >= SECONDS:
            break
    return real / seconds, 100 * real / slots


def ours(loader: Loader) -> Iterator[tuple[int, int]]:
    warnings.filterwarnings("ignore", "Records over max_seq_length")
    for epoch in count():
        loader.set_epoch(epoch)
        before = 0
        for batch in loader:
            yield loader.counts.tokens - before, batch["input_ids"].numel()
            before = loader.counts.tokens


def streaming_datasets(arguments: dict[str, object]) -> DataLoader:
    tokenizer = AutoTokenizer.from_pretrained(ESM2)
    stream = load_dataset(**arguments).shuffle(seed=42, buffer_size=1000)
    stream = stream.map(
        lambda rows: tokenizer(rows["sequence"], truncation=True, max_length=LENGTH),
        batched=True,
        batch_size=100,  # so that little is tokenised and then left unread when time is up
        remove_columns=stream.column_names,
    )
    collator = DataCollatorForLanguageModeling(tokenizer, pad_to_multiple_of=LENGTH)
    return DataLoader(stream, batch_size=ROWS, collate_fn=collator)


def theirs(loader: DataLoader) -> Iterator[tuple[int, int]]:
    while True:
        for batch in loader:
            yield int(batch["attention_mask"].sum()), batch["input_ids"].numel()


def proteins() -> None:
    file = Path(os.environ.get("TOKENKILN_TEST_DATA", ""), "protein/uniref.parquet").absolute()
    if not file.exists():
        print("\nSkipped: TOKENKILN_TEST_DATA has no protein/uniref.parquet.")
        return
    folder, source = fresh("proteins"), {"path": file, "field": "sequence"}
    run_recipe(folder, {"flow": "pretrain", "sources": [source], "tokenizer": ESM2, "bos": True})
    arguments = {"path": "parquet", "data_files": str(file), "split": "train", "streaming": True}
    stream = RawText(arguments, column="sequence", tokenizer=ESM2, shuffle_buffer=1000)
    data, masked = folder / "out", {"max_seq_length": LENGTH, "objective": "mlm"}
    masked["overlong"] = "truncate"  # as the peer does
    loaders = {
        "tokenkiln, streaming, packed to 8,192": thd_loader(stream, token_budget=8192, **masked),
        "tokenkiln, prepared, padded 8 × 1,024": bshd_loader(data, micro_batch_size=ROWS, **masked),
        "tokenkiln, prepared, packed to 2,048 in order": thd_loader(
            data, token_budget=2048, packing="in_order", **masked
        ),
        "tokenkiln, prepared, packed to 2,048": thd_loader(data, token_budget=2048, **masked),
        "tokenkiln, prepared, packed to 8,192": thd_loader(data, token_budget=8192, **masked),
    }
    baseline = timed(theirs(streaming_datasets(arguments)))
    results = {"datasets streaming + tokenizer + collator, 8 × 1,024": baseline}
    results |= {name: timed(ours(loader)) for name, loader in loaders.items()}
    print_table(
        "Masked-LM batches of UniRef proteins, ESM-2's tokenizer, one core",
        ("Loader", "Real tokens/s", "× datasets", "Real tokens, %"),
        [
            (name, f"{rate:,.0f}", rate / baseline[0], share)
            for name, (rate, share) in results.items()
        ],
    )


def litdata_libraries() -> Path:
    """Without its other dependencies: its torchvision would replace this torch with a CUDA one."""
    folder = WORK / "environments" / LITDATA[0]
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--target", folder, *LITDATA], check=True)
    return folder


def blocks() -> None:
    folder = fresh("blocks")
    with corpus().open("rb") as lines:
        (folder / "text.jsonl").write_bytes(b"".join(islice(lines, 0, None, 4)))
    run_recipe(folder, {"flow": "pretrain", "sources": ["text.jsonl"], "tokenizer": GPT2})
    script = [sys.executable, HERE / "peers" / "litdata_blocks.py", litdata_libraries()]
    peer = measure(*script, folder / "out", fresh("litdata"), LENGTH, ROWS, SECONDS)
    litdata = json.loads(peer.stdout.splitlines()[-1])
    loader = bshd_loader(folder / "out", micro_batch_size=ROWS, max_seq_length=LENGTH, blocks=True)
    rate, _ = timed(ours(loader))
    print_table(
        "Shuffled blocks of GPT-2 tokens, 8 × 1,024, one core",
        ("Loader", "Tokens/s", "× LitData"),
        [
            ("LitData 0.2.76 TokensLoader (ids only)", f"{litdata:,.0f}", 1.0),
            ("tokenkiln blocks (ids, labels and attention mask)", f"{rate:,.0f}", rate / litdata),
        ],
    )


def lengths_only(records: int, files: int = 10) -> Path:
    """A data set of log-normal lengths, 410 tokens on average. Its token files are holes."""
    folder = prepared(fresh("steps"), [[0]] * files, files=files)
    manifest, rng = read_json(folder / "manifest.json"), np.random.default_rng(0)
    for number in range(files):
        offsets = offsets_from(rng.lognormal(5.7, 0.8, records // files).astype(int) + 2)
        np.save(folder / f"train/offsets-{number:05d}.npy", offsets)
        tokens = folder / f"train/tokens-{number:05d}.npy"
        np.lib.format.open_memmap(tokens, "w+", np.uint16, (int(offsets[-1]),))
    for name, listed in manifest["files"].items():
        listed["bytes"] = (folder / name).stat().st_size
    manifest["splits"]["train"]["records"] = records // files * files
    write_json(folder / "manifest.json", manifest)
    return folder


def seconds_to_the_end(data: Path, settings: dict[str, object]) -> float:
    factory = thd_loader if "token_budget" in settings else bshd_loader
    loader = factory(data, objective="causal", max_seq_length=LENGTH, **settings)
    started = time.process_time()
    with suppress(IndexError):  # past the last step, which is the farthest to look
        loader.records_at(10**12)
    return time.process_time() - started


def steps() -> None:
    padded, packed = {"micro_batch_size": ROWS}, {"token_budget": ROWS * LENGTH}
    loaders = {
        "padded, truncated": padded | {"overlong": "truncate"},
        "padded, long records split": padded,
        "blocks": padded | {"blocks": True},
        **{name: packed | {"packing": name} for name in ("in_order", "in_order_split", "best_fit")},
    }
    rows = [[name] for name in loaders]
    for records in RECORDS:
        data = lengths_only(records)
        for row, settings in zip(rows, loaders.values(), strict=True):
            with ProcessPoolExecutor(1, get_context("fork")) as process:  # so numba starts anew
                row.append(f"{process.submit(seconds_to_the_end, data, settings).result():.2f}")
    print_table(
        "CPU seconds of a new loader's `records_at` at the epoch's end",
        ("Loader", *(f"{records:,} records" for records in RECORDS)),
        rows,
    )
