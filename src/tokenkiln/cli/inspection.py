"""Showing a data set to a person."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console

from tokenkiln.cli.display import describe, plain_console, printable
from tokenkiln.output.dataset import Dataset, Split, open_dataset
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.encoder import FOLDER, Encoder
from tokenkiln.tokenizers.preparing import open_tokenizer
from tokenkiln.tokenizers.spec import TokenizerSpec

_SHOWN_TOKENS = 200


def print_dataset(path: Path, samples: int) -> None:
    dataset, console = open_dataset(path), plain_console(stderr=False)
    manifest = dataset.manifest
    console.print(f"{dataset.path}: {manifest['kind']}", style="bold")
    console.print(f"records: {describe(manifest['records'])}")
    if tokenizer := manifest.get("tokenizer"):
        shown = ("name", "vocab_size", "dtype")
        console.print(f"tokenizer: {describe({key: tokenizer[key] for key in shown})}")
    for name, counts in manifest["splits"].items():
        console.print(f"{name}: {describe(counts)}")
    if "npy" in manifest["recipe"].get("formats", ()):
        _print_splits(console, dataset, samples)


def _print_splits(console: Console, dataset: Dataset, samples: int) -> None:
    with TemporaryDirectory() as scratch:
        spec = TokenizerSpec(path=str(dataset.path / FOLDER))
        encoder = open_tokenizer(spec, Workspace(Path(scratch))).encoder
        for name, split in dataset.items():
            if len(split):
                quantiles = np.percentile(split.lengths, [0, 50, 95, 100]).astype(int).tolist()
                lengths = dict(zip(("min", "median", "p95", "max"), quantiles, strict=True))
                console.print(f"\n{name} tokens per record: {describe(lengths)}", style="bold")
            for index in range(min(samples, len(split))):
                console.print(f"\n{name}[{index}], {len(split[index]):,} tokens", style="dim")
                _print_record(console, split, index, encoder)


def _print_record(console: Console, split: Split, index: int, encoder: Encoder) -> None:
    ids = split[index]
    text = printable(encoder.decode(ids[:_SHOWN_TOKENS].tolist()))
    console.print(text + (" …" if len(ids) > _SHOWN_TOKENS else ""))
