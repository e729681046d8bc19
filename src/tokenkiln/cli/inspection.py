"""Showing a data set to a person."""

from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.text import Text

from tokenkiln.ask.row_text import as_text
from tokenkiln.ask.tokens import encoder_of, sequences_of
from tokenkiln.base.summary import StepCounts
from tokenkiln.cli.display import describe, plain_console, printable, step_line
from tokenkiln.output.dataset import Dataset, Split, open_dataset
from tokenkiln.output.stored_rows import stored_rows
from tokenkiln.records.ragged import Array
from tokenkiln.tokenizers.encoder import Encoder

_SHOWN_TOKENS, _SHOWN_CHARACTERS = 200, 600
_TRAINED_STYLE, _OPEN, _CLOSE = "bold green", "⟦", "⟧"


def print_dataset(path: Path, samples: int) -> None:
    dataset, console = open_dataset(path), plain_console(stderr=False)
    manifest = dataset.manifest
    console.print(printable(f"{dataset.path}: {manifest['kind']}"), style="bold")
    console.print(f"records: {describe(manifest['records'])}")
    if tokenizer := manifest.get("tokenizer"):
        shown = ("name", "vocab_size", "dtype")
        console.print(f"tokenizer: {describe({key: tokenizer[key] for key in shown})}")
    for step in manifest.get("steps", ()):
        console.print(step_line(StepCounts(**step)))
    for name, counts in manifest["splits"].items():
        console.print(f"{printable(name)}: {describe(counts)}")
    if parts := manifest.get("parts"):
        for part in parts:
            console.print()
            print_dataset(dataset.path / part, samples)
    elif tokenizer and "npy" in manifest["recipe"].get("formats", ()):
        _print_splits(console, dataset, samples)
    else:
        _print_rows(console, dataset, samples)


def _print_splits(console: Console, dataset: Dataset, samples: int) -> None:
    with TemporaryDirectory() as scratch:
        encoder = encoder_of(dataset, Path(scratch))
        for name, split in dataset.items():
            sides = {
                f" {k}".rstrip(): sequences for k, sequences in sequences_of(dataset, name).items()
            }
            for side, records in sides.items() if len(split) else ():
                quantiles = np.percentile(records.lengths, [0, 50, 95, 100]).astype(int).tolist()
                lengths = dict(zip(("min", "median", "p95", "max"), quantiles, strict=True))
                title = f"{name}{side} tokens per record"
                console.print(f"\n{title}: {describe(lengths)}", style="bold")
            if samples and len(split) and split.mask(0) is not None:
                console.print("Trained tokens look like", trained_text("this"))
            for index in range(min(samples, len(split))):
                for side, records in sides.items():
                    _print_record(console, f"{name}[{index}]{side}", records, index, encoder)


def _print_record(console: Console, title: str, split: Split, index: int, encoder: Encoder) -> None:
    ids, mask = split[index], split.mask(index)
    trained = "" if mask is None else f", {int(mask.sum()):,} trained"
    if split.labels is not None:
        trained += ", desirable" if split.labels[index] else ", undesirable"
    console.print(f"\n{title}, {len(ids):,} tokens{trained}", style="dim")
    mask = np.zeros(len(ids), np.uint8) if mask is None else mask
    edges, shown = [0, *(np.flatnonzero(np.diff(mask)) + 1).tolist(), len(ids)], Text()
    for start, stop in pairwise(edges) if len(ids) else ():
        text = printable(_excerpt(encoder, ids, start, stop))
        shown.append(trained_text(text) if mask[start] else text)
    console.print(shown)


def _excerpt(encoder: Encoder, ids: Array, start: int, stop: int) -> str:
    """A long run keeps both its ends, where the control tokens are."""
    if stop - start > _SHOWN_TOKENS:
        head, tail = start + _SHOWN_TOKENS * 3 // 4, stop - _SHOWN_TOKENS // 4
        return f"{_excerpt(encoder, ids, start, head)} … {_excerpt(encoder, ids, tail, stop)}"
    context = max(start - 4, 0)  # without it, some decoders drop a leading space
    before = encoder.decode(ids[context:start].tolist())
    text = encoder.decode(ids[context:stop].tolist())
    if text.startswith(before):
        return text[len(before) :]
    return encoder.decode(ids[start:stop].tolist())


def trained_text(text: str) -> Text:
    """The brackets show the mask where colour doesn't."""
    return Text(f"{_OPEN}{text}{_CLOSE}", style=_TRAINED_STYLE)


def _print_rows(console: Console, dataset: Dataset, samples: int) -> None:
    """For a data set without token files, such as a translation."""
    for name in dataset:
        for index, row in enumerate(
            islice(stored_rows(dataset.path, dataset.manifest, name), samples)
        ):
            console.print(f"\n{printable(name)}[{index}]", style="dim")
            for column, value in row.items():
                text = as_text(value)
                more = " …" if len(text) > _SHOWN_CHARACTERS else ""
                console.print(printable(f"{column}: {text[:_SHOWN_CHARACTERS]}{more}"))
