"""What steps remove is not left in a table's metadata."""

import pyarrow.parquet as pq

from tests.support import data_files


def test_a_class_label_loses_what_replace_and_redact_remove(direct):
    from datasets import ClassLabel, Dataset, Features, Value, load_from_disk

    names = ["ann@kiln.org", "bob@kiln.org", "Project Heron", "other"]
    features = {"text": Value("string"), "label": ClassLabel(names=names)}
    features |= {"tags": [ClassLabel(names=["Heron"])], "team": ClassLabel(names=["Osprey"])}
    rows = {"text": ["Hot.", "Cold."], "label": [1, 2], "tags": [[0], []], "team": [0, 0]}
    table = Dataset.from_dict(rows, Features(features)).data.table
    table = table.replace_schema_metadata(table.schema.metadata | {b"by": b"ann@kiln.org"})
    pq.write_table(table, direct.folder / "a.parquet")
    kept = {"formats": ["parquet", "hf"], "keep_columns": ["text", "label", "tags"]}
    replaced = {"Heron": "NAME", "string": "cord"}
    direct.call(flow="curate", sources=["a.parquet"], steps=["redact"], replace=replaced, **kept)
    for written in data_files(direct.out).values():
        assert not any(secret in written for secret in (b"Heron", b"kiln.org", b"Osprey"))
    loaded = load_from_disk(direct.out / "hf")["train"]
    assert loaded.features["label"].names == ["<EMAIL>", "<EMAIL>_1", "Project NAME", "other"]
    assert list(loaded["label"]) == [1, 2]
