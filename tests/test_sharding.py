"""Shards tile their file, keep within bounds, and follow the content."""

import io

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import documents, write_jsonl
from tokenkiln.base.zstd import zstd
from tokenkiln.records.cutting import cut_lines, cut_stream, size_bounds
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


@given(st.lists(st.binary(max_size=200), max_size=60), st.integers(16, 600), st.integers(8, 250))
def test_a_stream_is_cut_as_a_file_is(lines, shard_bytes, max_line_bytes):
    def runs(cut):
        cuts = cut(io.BytesIO(b"\n".join(lines)), shard_bytes, max_line_bytes)
        return [(each.first_row, each.count, each.data and bytes(each.data)) for each in cuts]

    assert runs(cut_stream) == runs(cut_lines)


def test_nested_values_count_towards_a_shards_size():
    turns = [[{"role": "user", "content": text}] * 3 for text in documents(600)]
    tags = pa.array([[("k", text)] for text in documents(600)], pa.map_(pa.string(), pa.string()))
    table = pa.table({"messages": [None, *turns[1:]], "tags": tags})
    cuts = list(cut_table(table.to_batches(50), 40_000))
    assert sum(count for _, count in cuts) == 600
    assert all(15_000 < len(data) < 66_000 for data, _ in cuts[:-1]) and len(cuts) > 5


@pytest.mark.parametrize("name", ["a.jsonl.zst", "a.parquet", "a.csv"])
def test_converted_shards_and_layers_are_stored_compressed(direct, name):
    texts = documents(1500, words=100)
    plain = write_jsonl(direct.folder / "a.jsonl", texts).read_bytes()
    (direct.folder / "a.jsonl.zst").write_bytes(zstd.compress(plain))
    pq.write_table(pa.table({"text": texts}), direct.folder / "a.parquet")
    pyarrow.csv.write_csv(pa.table({"text": texts}), direct.folder / "a.csv")
    rows = direct.curate(name, {"replace": {" ": "_"}}, shard_bytes=200_000)
    assert [row["text"] for row in rows] == [text.replace(" ", "_") for text in texts]
    for stage in ("load", "replace"):
        files = [file for entry in direct.entries(stage) for file in entry.iterdir()]
        assert 0 < sum(file.stat().st_size for file in files) < len(plain) / 2


def test_compressing_a_file_rebuilds_no_layer(direct):
    plain = write_jsonl(direct.folder / "a.jsonl", documents(300)).read_bytes()
    (direct.folder / "a.jsonl.zst").write_bytes(zstd.compress(plain))
    for name in ("a.jsonl", "a.jsonl.zst"):
        direct.curate(name, "normalize", shard_bytes=20_000)
    assert (direct.summary.stages["load"].built, direct.summary.stages["normalize"].built) == (1, 0)
