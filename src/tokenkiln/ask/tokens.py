"""An output's tokens, decoded by the tokenizer that it carries."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from tokenkiln.output.dataset import Dataset, Split
from tokenkiln.output.index import index_files
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.rows import Row
from tokenkiln.store.files import read_range
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.encoder import FOLDER, Encoder

_FLAT_FILES = {
    r"megatron/{}-\d+\.bin": 0,
    r"nanotron/{}/data-\d+\.ds": 0,
    r"llmc/{}-\d+\.bin": 1024,
}
"""Each with the size of its header."""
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
            end = [manifest["tokenizer"]["eos_token_id"]]
            has_start = manifest["recipe"].get("bos") or listed[:1] == end  # llmc puts that first
            listed = listed[bool(has_start) : len(listed) - (listed[-1:] == end)]
        return self.encoder.decode(listed)

    def runs(self, ids: Array, mask: Array | None) -> list[tuple[str, bool]]:
        """Runs of text, each with whether loss applies."""
        if mask is None:
            return [(self.encoder.decode(ids.tolist()), False)]
        edges = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=-1, append=-1))
        return [(self.encoder.decode(ids[a:b].tolist()), bool(mask[a])) for a, b in pairwise(edges)]


class FlatTokens:
    """A split's records in a trainer's own files, which are its tokens end to end."""

    def __init__(self, dataset: Dataset, split: str, names: list[str], header_bytes: int) -> None:
        import pyarrow.parquet as pq

        from tokenkiln.records.columns import to_numbers

        indexes = (dataset.path / name for name in index_files(dataset.manifest, split))
        columns = (pq.ParquetFile(path).read(["tokens"])[0].combine_chunks() for path in indexes)
        self._offsets = offsets_from(np.concatenate(list(map(to_numbers, columns))))
        sizes = [dataset.manifest["files"][name]["bytes"] - header_bytes for name in names]
        self._width, self._header_bytes = sum(sizes) // int(self._offsets[-1]), header_bytes
        self._paths, self._starts = [dataset.path / n for n in names], [0, *accumulate(sizes)]

    @classmethod
    def of(cls, dataset: Dataset, split: str) -> "FlatTokens | None":
        part, _, name = map(re.escape, split.rpartition("/"))
        for pattern, header_bytes in _FLAT_FILES.items():
            is_ours = re.compile(f"{part}/?{pattern.format(name)}").fullmatch
            if names := sorted(filter(is_ours, dataset.manifest["files"])):
                return cls(dataset, split, names, header_bytes)
        return None

    def __getitem__(self, record: int) -> Array:
        start, end = (self._offsets[record : record + 2] * self._width).tolist()
        number = bisect_right(self._starts, start) - 1
        within = self._header_bytes + start - self._starts[number]
        return np.frombuffer(
            read_range(self._paths[number], within, end - start), f"<u{self._width}"
        )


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
