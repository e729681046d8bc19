"""An output's tokens, decoded by the tokenizer that it carries."""

from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from tokenkiln.output.dataset import Dataset, Split
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.encoder import FOLDER, Encoder

_IDS = ("input_ids", "assistant_masks", "starts_pack")


class Decoder:
    def __init__(self, dataset: Dataset, scratch: Path) -> None:
        self._dataset, self._scratch = dataset, scratch

    @cached_property
    def encoder(self) -> Encoder:
        return encoder_of(self._dataset, self._scratch)

    def record(self, ids: Array) -> str:
        """Without the tokens that `pretrain` put around a document."""
        manifest, listed = self._dataset.manifest, ids.tolist()
        if manifest["kind"] in ("pretrain", "curriculum"):
            has_end = listed[-1:] == [manifest["tokenizer"]["eos_token_id"]]
            listed = listed[bool(manifest["recipe"].get("bos")) : len(listed) - has_end]
        return self.encoder.decode(listed)

    def runs(self, ids: Array, mask: Array | None) -> list[tuple[str, bool]]:
        """Runs of text, each with whether loss applies."""
        if mask is None:
            return [(self.encoder.decode(ids.tolist()), False)]
        edges = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=-1, append=-1))
        return [(self.encoder.decode(ids[a:b].tolist()), bool(mask[a])) for a, b in pairwise(edges)]


def encoder_of(dataset: Dataset, scratch: Path) -> Encoder:
    from tokenkiln.tokenizers.spec import TokenizerSpec
    from tokenkiln.tokenizers.stage import open_tokenizer

    spec = TokenizerSpec(path=str(dataset.path / FOLDER))
    return open_tokenizer(spec, Workspace(scratch)).encoder


def sequences_of(dataset: Dataset, split: str) -> dict[str, Split]:
    """Each run of tokens that a record has. The main one's name is empty. None without npy."""
    files = dataset.manifest["files"]
    parts = {
        part: dataset[split].part(part)
        for part in ("chosen", "rejected", "answer")
        if f"{split}/{part}-tokens-00000.npy" in files
    }
    return {"": dataset[split]} | parts if f"{split}/tokens-00000.npy" in files else parts


def without_ids(row: Row) -> Row:
    return {name: value for name, value in row.items() if not name.endswith(_IDS)}
