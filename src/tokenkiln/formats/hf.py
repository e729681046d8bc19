"""A Hugging Face DatasetDict of equal blocks, which may span documents."""

from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np

from tokenkiln.base.errors import DataError
from tokenkiln.formats.dataset_dict import arrow_name, index_of
from tokenkiln.formats.export import BuildAll, Export, Format, new_file
from tokenkiln.formats.row_export import RowExport, RowTable
from tokenkiln.records.hashing import TEST, VALIDATION
from tokenkiln.records.spans import Span
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_BATCH_TOKENS = 2**20


class HuggingFace(Format):
    name = "hf"
    takes = ("text", "rows")

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        """Loses at most block_tokens - 1 tokens, at the end of each split, and counts them."""
        assert export.block_tokens is not None
        size, jobs = export.block_tokens, []
        for split, span in export.splits.items():
            tokens = export.tokens(split)
            if tokens < size and split not in (VALIDATION, TEST):
                raise DataError(
                    f"The {split} split has {tokens:,} tokens, too few for one block of "
                    f"{size:,}. Lower `block_tokens`, or leave `hf` out of `formats`."
                )
            count = max(1, min(export.file_count(split), tokens // size))
            starts = [tokens // size * number // count * size for number in range(count)]
            for number, (start, stop) in enumerate(zip(starts, [*starts[1:], tokens], strict=True)):
                job = chunk(span, start, stop, size, split, arrow_name(split, number, count))
                jobs.append(job.about(f"{split} {number}"))
        blocks = build_all(jobs)
        return blocks + build_all([index_of(blocks)])

    def write_rows(self, rows: RowExport, build_all: BuildAll) -> list[Entry]:
        counts, jobs = Counter(file.split for file in rows.files()), []
        for table in rows.tables():
            name = arrow_name(table.file.split, table.file.number, counts[table.file.split])
            jobs.append(rows_to_arrow(table, name).about(table.file.label))
        streams = build_all(jobs)
        return streams + build_all([index_of(streams)])


@stage("chunk", version=1, libraries=("pyarrow",))
def chunk(
    out: Path, span: Span, start: int, stop: int, block_tokens: int, split: str, name: str
) -> Facts:
    import pyarrow as pa

    def as_lists(values: np.ndarray) -> pa.Array:
        # From buffers, because pa.array would import pandas.
        offsets = np.arange(0, len(values) + 1, block_tokens, dtype=np.int32)
        kind = pa.from_numpy_dtype(values.dtype)
        flat = pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
        buffers = [None, pa.py_buffer(offsets)]
        return pa.Array.from_buffers(pa.list_(kind), len(offsets) - 1, buffers, children=[flat])

    blocks, rest = divmod(stop - start, block_tokens)
    end, step = stop - rest, max(1, _BATCH_TOKENS // block_tokens) * block_tokens
    schema = pa.schema({"input_ids": pa.list_(pa.int32()), "attention_mask": pa.list_(pa.int8())})
    with new_file(out, name).open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        # datasets can't open a stream that has no batch, so an empty split gets an empty one.
        for at in range(start, end, step) or [start]:
            pieces = span.values("tokens", at, min(at + step, end))
            ids = np.concatenate([np.empty(0, np.int32), *pieces], dtype=np.int32)
            columns = [as_lists(ids), as_lists(np.ones(len(ids), np.int8))]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
    return {"details": {"hf": {split: {"blocks": blocks, "dropped_tokens": rest}}}}


@stage("to_hf", version=4, libraries=("pyarrow",))
def rows_to_arrow(out: Path, rows: RowTable, name: str) -> Facts:
    import pyarrow as pa

    batches = rows.batches()
    first = next(batches)
    with new_file(out, name).open("wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
    return {}
