"""Every record's origin leads to the line that holds its text."""

import json

import pyarrow.parquet as pq

import tokenkiln
from tests.chat_support import chat
from tests.support import ROOT, documents, read_jsonl, write_jsonl

TOKENIZER = str(ROOT / "examples" / "data" / "tiny-tokenizer.json")
CHAT = {"tokenizer": TOKENIZER, "chat_template": "chatml", "formats": ["npy", "jsonl"]}


def index_of(output, split="train"):
    files = sorted(output.glob(f"index/{split}-*.parquet"))
    return [row for path in files for row in pq.read_table(path).to_pylist()]


def records_of(output, split="train"):
    return [row for path in sorted(output.glob(f"{split}/*.jsonl")) for row in read_jsonl(path)]


def traced(direct, output, split="train"):
    """Each record, the row at its origin, and its row of the index."""
    index, lines = index_of(output, split), {}
    for name in {row["file"] for row in index}:
        lines[name] = (direct.folder / name).read_text().split("\n")
    began = [json.loads(lines[row["file"]][row["line"] - 1]) for row in index]
    found = list(zip(records_of(output, split), began, index, strict=True))
    assert found
    return found


def test_pretraining_records_lead_to_their_lines(direct, monkeypatch):
    monkeypatch.setattr("tokenkiln.tasks.write_index._RUN_BYTES", 2**15)
    monkeypatch.setattr("tokenkiln.index.stages._GROUP_ROWS", 128)
    texts = documents(900, words=4)
    write_jsonl(direct.folder / "a.jsonl", ["", *texts[:700], *texts[:5]])
    for number in range(20):  # small files share a shard
        write_jsonl(direct.folder / "b" / f"{number}.jsonl", texts[700 + number :: 20])
    direct.call(
        sources=["a.jsonl", {"path": "b", "repeat": 5}],
        tokenizer=TOKENIZER,
        formats=["npy", "jsonl"],
        steps=[{"sample": 0.9}],
        test_fraction=0.2,
        files_per_split=3,
        shard_bytes=4096,
    )
    for split in ("train", "test"):
        found = traced(direct, direct.out, split)
        assert all(record == began for record, began, _ in found)
        assert {row["source"] for *_, row in found} == {"a.jsonl", "b"}
        assert list(found[0][2]) == ["source", "file", "line", "group", "tokens"]
        lengths = tokenkiln.open(direct.out)[split].lengths.tolist()
        assert [row["tokens"] for *_, row in found] == lengths


def test_packed_conversations_lead_to_their_lines(direct, monkeypatch):
    monkeypatch.setattr("tokenkiln.chat.encode.packing._WINDOW_TOKENS", 4000)
    texts = documents(240, words=8)
    write_jsonl(direct.folder / "a.jsonl", [chat(*texts[at : at + 2]) for at in range(0, 240, 2)])
    settings = {"packing": True, "max_tokens": 300, "test_fraction": 0.3, "files_per_split": 2}
    direct.call(flow="sft", sources=[{"path": "a.jsonl", "repeat": 2}], **CHAT | settings)
    for split in ("train", "test"):
        assert all(record == began for record, began, _ in traced(direct, direct.out, split))


def test_origins_and_measures_pass_through_chunks_and_a_chain_of_outputs(direct):
    write_jsonl(direct.folder / "a.jsonl", [{"content": text} for text in documents(40)])
    write_jsonl(direct.folder / "b.jsonl", documents(40, seed=1))
    steps = [{"measure": ["characters"]}, {"chunk": 60}]
    first = {"flow": "curate", "sources": ["a.jsonl", "b.jsonl"], "formats": ["jsonl", "parquet"]}
    direct.call(**first, steps=steps, output="clean")
    for record, began, row in traced(direct, direct.folder / "clean"):
        [text] = began.values()
        assert record["text"] in text and row["characters"] == len(text)
    direct.call(sources=["clean"], tokenizer=TOKENIZER, formats=["jsonl"], shard_bytes=2048)
    for record, began, row in traced(direct, direct.out):
        assert record["text"] in next(iter(began.values())) and row["source"] == row["file"]
