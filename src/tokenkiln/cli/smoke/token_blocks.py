"""The blocks of token ids that `smoke-train` learns from."""

from typing import Any, Protocol

import numpy as np

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.output.dataset import Dataset
from tokenkiln.records.ragged import Array

POSITIONS = 2048
_USUAL_BLOCK = 1024


class BlockSource(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Array: ...


class _Rows:
    """The rows of the hf format, cut to a length."""

    def __init__(self, rows: Any, block_tokens: int) -> None:
        self._rows, self._size = rows, block_tokens

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Array:
        return np.asarray(self._rows[index]["input_ids"][: self._size])


def blocks_of(dataset: Dataset, block_tokens: int | None) -> dict[str, BlockSource]:
    """The splits that have a block; the first is to train on. A shorter split becomes one."""
    manifest, recipe = dataset.manifest, dataset.manifest["recipe"]
    size = block_tokens or max(2, min(recipe.get("block_tokens") or _USUAL_BLOCK, POSITIONS))
    formats = recipe.get("formats", ()) if "tokenizer" in manifest else ()
    splits: dict[str, BlockSource]
    if "hf" in formats and manifest["kind"] == "pretrain" and "npy" not in formats:
        from datasets import load_from_disk

        stored = load_from_disk(str(dataset.path / "hf"))
        splits = {name: _Rows(rows, size) for name, rows in stored.items() if len(rows)}
    elif "npy" in formats:
        totals = {name: len(split.blocks(1)) for name, split in dataset.items()}
        splits = {name: dataset[name].blocks(min(size, n)) for name, n in totals.items() if n}
    else:
        raise RecipeError(
            f"{dataset.path} holds no token files to train on. Give the output of a recipe that "
            "has a `tokenizer`, and `npy` among its `formats`."
        )
    splits = {name: blocks for name, blocks in splits.items() if len(blocks[0]) > 1}
    if next(iter(dataset)) not in splits:
        raise DataError(f"{dataset.path} has under two training tokens. Prepare more text.")
    return splits
