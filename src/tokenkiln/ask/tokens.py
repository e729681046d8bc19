"""An output's tokens, decoded by the tokenizer that it carries."""

import pickletools
import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from tokenkiln.output.dataset import Dataset, Split
from tokenkiln.output.index import SplitIndex
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.rows import Row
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
    """A split's records in a trainer's own files, which are its tokens end to end.

    `hf` lacks what follows its last whole block, and so do the records there.
    """

    def __init__(self, lengths: Array, parts: list[Array]) -> None:
        self._offsets, self._parts = offsets_from(lengths), parts
        self._starts = [0, *accumulate(map(len, parts))]

    @classmethod
    def of(cls, dataset: Dataset, split: str) -> "FlatTokens | None":
        part, _, name = map(re.escape, split.rpartition("/"))

        def files(pattern: str) -> list[Path]:
            """Shorter names first, since some numbers have no leading zeros."""
            found = filter(re.compile(f"{part}/?{pattern}").fullmatch, dataset.manifest["files"])
            return [dataset.path / each for each in sorted(found, key=lambda n: (len(n), n))]

        for pattern, header in _FLAT_FILES.items():
            if paths := files(pattern.format(name)):
                lengths, data = _lengths(dataset, split), [_mapped(p)[header:] for p in paths]
                width = sum(map(len, data)) // max(int(lengths.sum()), 1) or 1
                return cls(lengths, [each.view(f"<u{width}") for each in data])
        cortex = "cortex/" if name == "train" else f"cortex/{name}/"
        if paths := files(rf"{cortex}pretrain_data_\d+\.npy"):
            return cls(_lengths(dataset, split), [np.load(path, "r") for path in paths])
        if paths := files(rf"{cortex}(sft|dpo|ppo)_data\.npy"):
            dtype = "<u2" if dataset.manifest["tokenizer"]["vocab_size"] < 65_535 else "<u4"
            parts, counted = _pickled_tokens(paths[0], dtype)
            return cls(np.array(counted) if counted else _lengths(dataset, split), parts)
        if paths := files(rf"hf/{name}/data-[\w-]+\.arrow"):
            return cls(_lengths(dataset, split), [ids for path in paths for ids in _blocks(path)])
        return None

    def __getitem__(self, record: int) -> Array:
        start, end = self._offsets[record : record + 2].tolist()
        numbers = range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, end))
        pieces = [
            self._parts[n][max(start - self._starts[n], 0) : end - self._starts[n]]
            for n in numbers
            if n < len(self._parts)
        ]
        return np.concatenate([np.empty(0, np.int64), *pieces])


def _lengths(dataset: Dataset, split: str) -> Array:
    return np.concatenate(
        [np.empty(0, np.int64), *SplitIndex(dataset.path, dataset.manifest, split).token_counts()]
    ).astype(np.int64)


def _mapped(path: Path) -> Array:
    return np.asarray(np.memmap(path, mode="r")) if path.stat().st_size else np.empty(0, np.uint8)


def _blocks(path: Path) -> list[Array]:
    import pyarrow as pa

    from tokenkiln.records.columns import to_numbers

    batches = pa.ipc.open_stream(pa.memory_map(str(path)))
    return [to_numbers(batch["input_ids"].values) for batch in batches]


def _pickled_tokens(path: Path, dtype: str) -> tuple[list[Array], list[int]]:
    """The arrays in Cortex's pickle, and each record's tokens where records are mappings of them.

    It is walked and not loaded, since an output may be a stranger's.
    """
    data, parts, lengths = _mapped(path), [], []
    with path.open("rb") as file:
        npy_format.read_magic(file)
        npy_format.read_array_header_1_0(file)
        for code, value, _ in pickletools.genops(file):
            if code.name == "EMPTY_DICT":
                lengths.append(0)
            elif isinstance(value, bytes):
                parts.append(data[file.tell() - len(value) : file.tell()].view(dtype))
                if lengths:
                    lengths[-1] += len(parts[-1])
    return parts, lengths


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
