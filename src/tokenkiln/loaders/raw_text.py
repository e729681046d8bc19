"""Text from `datasets.load_dataset` as a loader's source."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import Field

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.base.home import default_workspace
from tokenkiln.base.settings import Settings
from tokenkiln.loaders.mapped import CHUNK_RECORDS, MappedRecords
from tokenkiln.loaders.options import checked
from tokenkiln.loaders.pieces import Tape
from tokenkiln.loaders.source import SpecialIds
from tokenkiln.loaders.streaming import TextStream, check_column
from tokenkiln.loaders.text_encoding import TextEncoder, special_frame
from tokenkiln.store.files import UNKEYED, digest_bytes, digest_json, read_range
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.tokenizers.encoder import FOLDER, Tokenizer
from tokenkiln.tokenizers.spec import TokenizerSetting
from tokenkiln.tokenizers.stage import open_tokenizer

_NAMING_KEYS = ("path", "name", "data_dir", "data_files", "revision")
_TOKENS, _OFFSETS = "tokens.bin", "offsets.bin"
_HASHED_BYTES = 4 * 2**30  # a stream is meant to start at once, whatever its size
_END_BYTES = 2**16


@dataclass(frozen=True)
class RawText:
    """A column of text, and the tokenizer that encodes it with its own special tokens."""

    load_dataset_kwargs: Mapping[str, Any] = field(repr=False)  # they can hold a token
    _: KW_ONLY
    tokenizer: Any
    """What a recipe's `tokenizer` takes, or a transformers tokenizer."""
    column: str = "text"
    lazy: bool = False
    """Tokenise while training, not ahead into the cache. Streaming is always lazy."""
    shuffle_buffer: int = 10_000
    """How many rows a lazy reader shuffles and packs at a time."""
    add_eos: bool = False
    """End each record with the end token even if the tokenizer adds none, as GPT-2's doesn't."""


class _Checked(Settings):
    load_dataset_kwargs: dict[str, Any]
    tokenizer: TokenizerSetting
    column: str
    lazy: bool
    shuffle_buffer: int = Field(gt=0)
    add_eos: bool


@dataclass(frozen=True)
class _Rows:
    fingerprint: str
    dataset: Any = field(metadata=UNKEYED)


def open_raw_text(text: RawText, split: str) -> MappedRecords | TextStream:
    workspace = Workspace(default_workspace())
    tokenizer = _open_tokenizer(text, workspace)
    folder = tokenizer.encoder.prepared / FOLDER
    vocabulary = SpecialIds.of(tokenizer.name, folder, tokenizer.facts)
    before, after = special_frame(folder)
    if text.add_eos:
        eos = tokenizer.required_id("eos", "leave `add_eos` out")
        after = after if after[-1:] == (eos,) else (*after, eos)
    encoder = TextEncoder(tokenizer.encoder, text.column, before, after)
    arguments = text.load_dataset_kwargs
    dataset = _load(arguments, split, text.column)
    files = None
    if is_streaming := bool(arguments.get("streaming")):
        split = str(arguments.get("split") or split)
        files = digest_of_files(arguments, split, workspace)
        names = [str(arguments.get(key)) for key in _NAMING_KEYS]
        identity = digest_json([names, split, dataset.num_shards])
    elif text.lazy:
        identity = dataset._fingerprint
    else:
        entry = workspace.build(tokenize_ahead(_Rows(dataset._fingerprint, dataset), encoder))
        return _map(entry, vocabulary, encoder)
    encoding = [tokenizer.encoder.digest, text.column, before, after]
    fingerprint = digest_json([identity, encoding, text.shuffle_buffer])
    return TextStream(
        vocabulary, fingerprint, dataset, is_streaming, encoder, text.shuffle_buffer, files
    )


def _open_tokenizer(text: RawText, workspace: Workspace) -> Tokenizer:
    with TemporaryDirectory() as folder:
        named = text.tokenizer
        if hasattr(named, "save_pretrained"):
            named.save_pretrained(folder)
            named = folder
        spec = checked(_Checked, vars(text) | {"tokenizer": named}).tokenizer
        return open_tokenizer(spec, workspace)


def _load(arguments: Mapping[str, Any], split: str, column: str) -> Any:
    from datasets import load_dataset

    if "path" not in arguments:
        raise RecipeError(
            "RawText's load_dataset_kwargs need a `path`, "
            "as in {'path': 'json', 'data_files': 'corpus.jsonl'}."
        )
    dataset = load_dataset(**arguments)
    if isinstance(dataset, dict):
        if split not in dataset:
            raise RecipeError(f"The data set has no split '{split}'. {suggestion(split, dataset)}")
        dataset = dataset[split]
    if dataset.column_names is None:  # some streams learn them only by reading
        return dataset
    check_column(column, dataset.column_names)
    return dataset.select_columns([column])


@stage("tokenize_ahead", version=1)
def tokenize_ahead(out: Path, rows: _Rows, encoder: TextEncoder) -> Facts:
    """Built under the workspace's lock, so one rank tokenises and the others wait for it."""
    total = 0
    with (out / _TOKENS).open("wb") as tokens, (out / _OFFSETS).open("wb") as offsets:
        offsets.write(np.zeros(1, np.int64).data)
        for batch in rows.dataset.iter(CHUNK_RECORDS):
            ids = encoder.encode(batch[encoder.column])
            tokens.write(ids.values.data)
            offsets.write((ids.offsets[1:] + total).data)
            total += len(ids.values)
    if not total:
        raise DataError(f"The column '{encoder.column}' holds no text. Check RawText's `column`.")
    return {}


def _map(entry: Entry, vocabulary: SpecialIds, encoder: TextEncoder) -> MappedRecords:
    ids = np.asarray(np.memmap(entry.path / _TOKENS, encoder.encoder.dtype, "r"))
    offsets = np.asarray(np.memmap(entry.path / _OFFSETS, np.int64, "r"))
    tape, reopen = Tape([ids], None, len(encoder.after)), partial(_map, entry, vocabulary, encoder)
    return MappedRecords(vocabulary, entry.digest, tape, [offsets], reopen)


def digest_of_files(arguments: Mapping[str, Any], split: str, workspace: Workspace) -> str:
    """Of local files' content, so that a copy resumes; of remote ones' ETag or commit."""
    from datasets import load_dataset, load_dataset_builder

    loading = signature(load_dataset).parameters.keys() - signature(load_dataset_builder).parameters
    builder = load_dataset_builder(**{k: v for k, v in arguments.items() if k not in loading})
    by_split = builder.config.data_files or {}
    lists = [by_split[split]] if split in by_split else by_split.values()
    files = [pair for listed in lists for pair in zip(listed, listed.origin_metadata, strict=True)]
    sizes = {name: os.path.getsize(name) for name, _ in files if os.path.isfile(name)}
    is_small = sum(sizes.values()) <= _HASHED_BYTES

    def local(name: str) -> str:
        return workspace.file(Path(name)).digest if is_small else _by_ends(Path(name), sizes[name])

    return digest_json([local(name) if name in sizes else origin for name, origin in files])


def _by_ends(path: Path, size: int) -> str:
    """The end holds Parquet's footer, and a compressed file's checksum."""
    ends = (read_range(path, start, _END_BYTES) for start in (0, max(size - _END_BYTES, 0)))
    return f"{size}:{digest_bytes(b''.join(ends))}"
