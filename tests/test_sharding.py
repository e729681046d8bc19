"""Shards tile their file, keep within bounds, and follow the content."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from tests.support import documents
from tokenkiln.records.cutting import cut_lines, size_bounds
from tokenkiln.records.rows import Reading
from tokenkiln.sources.readers.tables.batches import read_batches
from tokenkiln.sources.table_cutting import cut_table


def shards(data, shard_bytes):
    return [bytes(cut.data) for cut in cut_lines(io.BytesIO(data), shard_bytes, 2**30)]


@given(st.lists(st.binary(max_size=200), max_size=200), st.integers(16, 600))
def test_shards_tile_the_file_in_whole_lines(lines, shard_bytes):
    data = b"\n".join(lines)
    cuts = list(cut_lines(io.BytesIO(data), shard_bytes, 2**30))
    assert b"".join(cut.data for cut in cuts) == data
    for cut in cuts:
        assert cut.offset == 0 or data[cut.offset - 1 : cut.offset] == b"\n"
        assert cut.first_row == data[: cut.offset].count(b"\n")
        is_one_line = b"\n" not in bytes(cut.data)[:-1]
        assert len(cut.data) <= size_bounds(shard_bytes)[1] or is_one_line


@given(st.integers(0, 10**6), st.integers(0, 5999))
def test_an_inserted_row_changes_two_shards_at_most(seed, place):
    lines = [b"%06d %04d\n" % (seed, number) for number in range(6000)]
    before = shards(b"".join(lines), 12_000)
    lines.insert(place, b"new\n")
    assert len(before) > 3
    assert len(set(shards(b"".join(lines), 12_000)) - set(before)) <= 2


def test_a_table_is_cut_by_content_whatever_its_row_groups(tmp_path):
    def cut(texts, row_group_size):
        table = pa.table({"text": texts, "score": [len(text) % 3 or None for text in texts]})
        pq.write_table(table, tmp_path / "a.parquet", row_group_size=row_group_size)
        batches = read_batches(tmp_path / "a.parquet", Reading("parquet"), tmp_path / "scratch")
        return set(cut_table(batches, 50_000))

    texts = documents(3000)
    before = cut(texts, 1000)
    assert len(before) > 5
    assert cut(texts, 333) == before
    assert len(cut(["new", *texts], 1000) - before) <= 2
