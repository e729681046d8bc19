"""Small files share shards, and a large one is cut in sections. Neither changes a result."""

import io
import json
import re
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import data_files, documents, read_jsonl, write_jsonl
from tests.test_source_faults import curated
from tokenkiln.base.errors import TokenkilnError
from tokenkiln.records.cutting import section_count, section_span
from tokenkiln.tasks.sources import find as finding


def write_each(folder, texts):
    for number, text in enumerate(texts):
        write_jsonl(folder / f"{number:04}.jsonl", [text])


def rejected(direct):
    rows = read_jsonl(direct.out / "rejected.jsonl")
    return [(row["file"].rpartition("/")[2], row["line"]) for row in rows]


def test_many_files_give_one_files_bytes_and_a_new_one_rebuilds_one_shard(direct, tiny_tokenizer):
    texts = documents(600)
    write_jsonl(direct.folder / "one.jsonl", texts)
    write_each(direct.folder / "many", texts)
    recipe = {"tokenizer": tiny_tokenizer, "shard_bytes": 30_000, "formats": ["npy", "jsonl"]}
    direct.call(sources=["one.jsonl"], output="whole", **recipe)
    first = direct.call(sources=["many"], **recipe).stages
    assert data_files(direct.out) == data_files(direct.folder / "whole")
    assert 2 < first["load"].built < 10
    write_jsonl(direct.folder / "many" / "0300a.jsonl", ["a new text"])
    second = direct.call(sources=["many"], **recipe).stages
    assert (second["load"].built, second["tokenize"].built) == (1, 1)
    (direct.folder / "many").rename(direct.folder / "moved")
    third = direct.call(sources=["moved"], **recipe).stages
    assert (third["load"].built, third["tokenize"].built) == (0, 0)


def test_files_that_share_a_job_keep_their_own_text_columns_and_lines(direct, tiny_tokenizer):
    folder = direct.folder / "many"
    write_each(folder, documents(20))
    write_jsonl(folder / "0003.jsonl", [{"content": "by content", "url": "x"}])
    write_jsonl(folder / "0004.jsonl", [{"text": "by text", "content": "not this"}])
    (folder / "0005.csv").write_text("n,body\n1,by its only words\n2,too,many\n")
    (folder / "0007.jsonl").write_text('\n{"text": "fine"}\n{broken\n{"text": 5}\n')
    (folder / "0008.jsonl").write_text("")
    pq.write_table(pa.table({"text": ["table", None]}), folder / "0009a.parquet")
    pq.write_table(pa.table({"text": ["x", "y", None]}), folder / "0009b.parquet")
    pq.write_table(pa.table({"id": [1], "body": ["z"]}), folder / "0009c.parquet")
    summary = direct.call(
        sources=["many"], tokenizer=tiny_tokenizer, formats=["jsonl"], max_bad_fraction=0.5
    )
    texts = {row["text"] for row in read_jsonl(next(direct.out.glob("train/*.jsonl")))}
    assert {"by content", "by text", "by its only words", "fine", "table", "y", "z"} < texts
    assert "not this" not in texts and summary.stages["load"].built == 3
    assert rejected(direct) == [
        *[("0005.csv", 3), ("0007.jsonl", 3), ("0007.jsonl", 4)],
        *[("0009a.parquet", 2), ("0009b.parquet", 3)],
    ]


def test_an_error_in_a_shared_shard_names_its_own_file(direct):
    write_each(direct.folder / "many", [{"text": "a", "n": 1}] * 20)
    write_jsonl(direct.folder / "many" / "0011.jsonl", [{"text": "a", "n": n} for n in (1, 0)])
    (direct.folder / "rule.py").write_text(
        "from tokenkiln.steps import keep\n@keep\ndef rule(row): return 1 / row['n'] > 0\n"
    )
    with pytest.raises(TokenkilnError, match=re.escape("0011.jsonl, line 2")):
        curated(direct, "many", steps=[{"use": "rule.py:rule"}])
    (direct.folder / "many" / "0012.json").write_text('[{"text": "cut')
    with pytest.raises(TokenkilnError, match=r"0012\.json: line 1.*truncated"):
        curated(direct, "many")


def test_documents_of_any_kind_share_a_shard_and_keep_their_names(direct):
    names = [f"part/{number:02}.{('md', 'py')[number % 2]}" for number in range(20)]
    (direct.folder / "book" / "part").mkdir(parents=True)
    for name in names:
        (direct.folder / "book" / name).write_text(f"# About {name}\n")
    rows, summary = curated(direct, "book")
    assert summary.stages["load"].built == 1
    assert all(name in row.values() for name, row in zip(names, rows, strict=True))


def test_a_limit_reads_only_the_first_of_many_files(direct):
    texts = documents(60)
    for number in range(30):
        write_jsonl(direct.folder / "many" / f"{number:02}.jsonl", texts[2 * number :][:2])
    rows, summary = curated(direct, {"path": "many", "limit": 25})
    assert [row["text"] for row in rows] == texts[:25] and summary.stages["load"].built == 1
    manifest = json.loads((direct.out / "manifest.json").read_text())
    assert len(manifest["sources"][0]["files"]) == 13


@given(st.lists(st.integers(0, 40) | st.just(3000), max_size=300), st.integers(1, 8))
def test_sections_tile_a_file_in_whole_lines(lengths, shard_bytes):
    data = b"\n".join(b"%d" % number + b"x" * length for number, length in enumerate(lengths))
    sections = range(section_count(len(data), shard_bytes))
    spans = [section_span(io.BytesIO(data), own, len(data), shard_bytes) for own in sections]
    assert all(stop == start for (_, stop), (start, _) in pairwise(spans))
    assert b"".join(data[start:stop] for start, stop in spans) == data
    assert all(start in (0, len(data)) or data[start - 1] == 10 for start, _ in spans)


def test_a_large_file_is_hashed_by_workers_and_cut_by_several(direct, monkeypatch):
    monkeypatch.setattr(finding, "_HASHED_AT_ONCE", 1000)
    monkeypatch.setattr("tokenkiln.records.cutting.SHARDS_IN_A_SECTION", 2)
    texts = documents(300)
    lines = [json.dumps({"text": text}) for text in texts]
    lines[150:150], lines[250:250] = ["{broken"], [json.dumps({"text": "x" * 20_000})]
    (direct.folder / "a.jsonl").write_text("\n".join(lines))
    settings = {"shard_bytes": 6000, "max_record_bytes": 5000, "max_bad_fraction": 0.1}
    rows, summary = curated(direct, "a.jsonl", **settings)
    assert [row["text"] for row in rows] == texts and summary.stages["load"].built > 3
    assert rejected(direct) == [("a.jsonl", 151), ("a.jsonl", 251)]
