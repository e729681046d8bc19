"""Every record's origin leads to the line that holds its text."""

import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenkiln
from tests.chat_support import chat
from tests.support import FIXTURES, ROOT, data_files, documents, read_jsonl, write_jsonl
from tests.test_refresh import bucket  # noqa: F401
from tokenkiln.base.errors import DataError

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


def sides(output):
    """The lines at which each split's records began."""
    return [{row["line"] for row in index_of(output, split)} for split in ("train", "test")]


def test_chunks_of_one_document_share_a_split_in_the_next_flow(direct):
    write_jsonl(direct.folder / "a.jsonl", documents(100))
    direct.call(flow="curate", sources=["a.jsonl"], steps=[{"chunk": 60}], output="chunks")
    direct.call(flow="curate", sources=["chunks"], steps=["normalize"], output="clean")
    recipe = {"sources": ["clean"], "tokenizer": TOKENIZER, "test_fraction": 0.2}
    direct.call(**recipe)
    train, test = sides(direct.out)
    assert len(train | test) == 100 and test and not train & test
    direct.call(**recipe, split_by="chunk")
    assert set.intersection(*sides(direct.out))


def test_rows_that_no_step_made_keep_their_side(direct):
    texts = [f" {text} " for text in documents(120)]
    write_jsonl(direct.folder / "a.jsonl", texts[:60])
    write_jsonl(direct.folder / "b.jsonl", [{"content": text} for text in texts[60:]])
    recipe = {"tokenizer": TOKENIZER, "test_fraction": 0.3, "strip": True}
    direct.call(sources=["a.jsonl", "b.jsonl"], output="direct", **recipe)
    direct.call(flow="curate", sources=["a.jsonl", "b.jsonl"], output="clean")
    direct.call(sources=["clean"], **recipe)
    assert data_files(direct.out) == data_files(direct.folder / "direct")


def test_a_moved_input_or_an_inserted_line_rebuilds_the_index_alone(direct):
    texts, recipe = documents(30), {"sources": ["clean"], "tokenizer": TOKENIZER}
    for name, blank in (("a.jsonl", ""), ("b.jsonl", "\n\n")):
        path = write_jsonl(direct.folder / name, texts)
        path.write_text(blank + path.read_text())
        direct.call(flow="curate", sources=[name], steps=[{"chunk": 60}], output="clean")
        stages = direct.call(**recipe).stages
    assert {name for name, counts in stages.items() if counts.built} == {
        *("steps", "groups", "origins", "to_index", "publish")
    }
    assert {(row["file"], row["line"]) for row in index_of(direct.out)} == {
        ("b.jsonl", line) for line in range(3, 33)
    }


@pytest.mark.parametrize("keep_columns", [["id", "source", "meta.tag"], "all"])
def test_kept_columns_are_in_the_index_whatever_the_formats(direct, keep_columns):
    rows = [
        {"text": text, "id": n if n else "first", "source": "web", "meta": {"tag": f"t{n}"}}
        for n, text in enumerate(documents(50))
    ]
    write_jsonl(direct.folder / "a.jsonl", rows)
    source = {"path": "a.jsonl", "name": "forum"}
    summary = direct.call(
        sources=[source], tokenizer=TOKENIZER, keep_columns=keep_columns, shard_bytes=2048
    )
    assert summary.sources[0].name == "forum"
    for row in index_of(direct.out):
        began = rows[row["line"] - 1]
        assert (row["source"], row["row_source"], "text" in row) == ("forum", "web", False)
        assert json.loads(row["id"]) == began["id"]
        assert (row.get("meta") or {"tag": row["meta.tag"]}) == began["meta"]


def test_the_index_holds_nothing_that_was_removed(direct):
    rows = [{"text": text, "by": "Zorbatron, ann@example.org"} for text in documents(9)]
    write_jsonl(direct.folder / "Zorbatron" / "a.jsonl", [*rows, {"text": "x", "by": "Quibble"}])
    direct.call(flow="curate", sources=["Zorbatron"], output="clean")
    direct.call(
        sources=["clean"],
        tokenizer=TOKENIZER,
        keep_columns=["by"],
        steps=["redact", {"keep": {"by": {"matches": "Zorb"}}}],
        replace={"Zorbatron": "someone"},
    )
    index = index_of(direct.out)
    assert len(index) == 9 and index[0]["file"] == "someone/a.jsonl"
    assert not [word for word in ("Zorbatron", "ann@", "Quibble") if word in str(index)]


@pytest.mark.parametrize("flow", [{"flow": "curate"}, {"tokenizer": TOKENIZER}])
def test_a_kept_category_does_not_list_the_dropped_ones(direct, flow):
    for name, kinds in (("a", ["x", "HERON"]), ("b", ["HERON", "y"])):
        table = pa.table({"text": documents(2, name), "kind": pa.array(kinds).dictionary_encode()})
        pq.write_table(table, direct.folder / f"{name}.parquet")
    steps = [{"keep": {"kind": ["x", "y"]}}]
    direct.call(sources=["*.parquet"], steps=steps, keep_columns=["text", "kind"], **flow)
    [path] = direct.out.glob("index/*")
    kinds = pq.read_table(path, read_dictionary=["kind"])["kind"].combine_chunks()
    assert sorted(kinds.dictionary.to_pylist()) == sorted(kinds.to_pylist()) == ["x", "y"]


@pytest.mark.parametrize("path", ["clean", "clean/**/*.parquet", "clean/*/*", "clean/train"])
def test_the_index_is_never_read_as_rows(direct, path):
    write_jsonl(direct.folder / "a.jsonl", documents(5))
    direct.call(flow="curate", sources=["a.jsonl"], output="clean")
    assert direct.curate({"path": path}) == read_jsonl(direct.folder / "a.jsonl")
    assert {row["file"] for row in index_of(direct.out)} == {"a.jsonl"}


def test_rows_of_an_edited_output_begin_there(direct):
    direct.curate(documents(5), output="clean")
    edited = write_jsonl(direct.folder / "clean" / "train" / "data-00000.jsonl", documents(7))
    direct.curate("clean")
    assert {row["file"] for row in index_of(direct.out)} == {"clean/train/data-00000.jsonl"}
    assert f"{edited} was edited" in direct.summary.warnings[0]


def test_both_answers_of_a_pair_lead_to_its_line(direct):
    pairs = [{"prompt": text, "chosen": "Yes.", "rejected": "No."} for text in documents(20)]
    write_jsonl(direct.folder / "a.jsonl", pairs)
    direct.call(flow="unpaired", sources=["a.jsonl"], steps=[{"measure": ["words"]}], **CHAT)
    found = traced(direct, direct.out)
    assert len(found) == 40 and all(row["words"] for *_, row in found)
    assert all(record["prompt"][0]["content"] == began["prompt"] for record, began, _ in found)


def test_each_part_of_a_curriculum_has_its_index(direct):
    texts = documents(100)
    write_jsonl(direct.folder / "a.jsonl", texts[:40])
    write_jsonl(direct.folder / "b.jsonl", [chat(*texts[at : at + 2]) for at in range(40, 100, 2)])
    chats = [{"path": "b.jsonl", "name": "chats", "sft_fraction": 0.5}]
    settings = {"conversations": chats, "pretrain_max_characters": 200, **CHAT}
    direct.call(flow="curriculum", sources=["a.jsonl"], **settings)
    dataset = tokenkiln.open(direct.out)
    for part in ("pretrain", "midtrain", "sft"):
        for number, (record, began, row) in enumerate(traced(direct, direct.out / part)):
            assert record == began or began["messages"][0]["content"] in record["text"]
            assert dataset[f"{part}/train"].origin(number)[1:] == (row["file"], row["line"])
    assert dataset["sft/train"].origin(0).source == "chats"


@pytest.mark.parametrize("formats", [["npy", "hf"], ["hf"]])
def test_a_token_leads_to_its_record_and_its_origin(direct, formats):
    write_jsonl(direct.folder / "a.jsonl", documents(12, words=3))
    settings = {"formats": formats, "files_per_split": 14, "block_tokens": 8}
    direct.call(sources=["a.jsonl"], tokenizer=TOKENIZER, **settings)
    train, index = tokenkiln.open(direct.out)["train"], index_of(direct.out)
    holders = [number for number, row in enumerate(index) for _ in range(row["tokens"])]
    assert list(map(train.record_at, range(len(holders)))) == holders
    with pytest.raises(IndexError, match="tokens"):
        train.record_at(len(holders))
    assert [train.origin(n).line for n in range(len(train))] == [row["line"] for row in index]
    assert pickle.loads(pickle.dumps(train)).origin(-1) == ("a.jsonl", "a.jsonl", index[-1]["line"])


def test_an_older_output_opens_and_says_that_it_has_no_index():
    train = tokenkiln.open(FIXTURES / "format-1" / "pretrain")["train"]
    assert train.record_at(len(train[0])) == 1
    with pytest.raises(DataError, match="has no index"):
        train.origin(0)


def test_an_output_in_a_bucket_passes_on_its_origins_groups_and_reading(direct, bucket):  # noqa: F811
    rows = [{"title": "A title", "body": text} for text in documents(60)]
    write_jsonl(direct.folder / "a.jsonl", rows)
    source, url = {"path": "a.jsonl", "field": "body"}, "s3://outputs/clean"
    direct.call(flow="curate", sources=[source], steps=[{"chunk": 60}], output=url)
    assert tokenkiln.open(url)["train"].origin(-1) == ("a.jsonl", "a.jsonl", 60)
    direct.call(sources=[url], tokenizer=TOKENIZER, formats=["jsonl"], test_fraction=0.3)
    assert all(record["text"] in began["body"] for record, began, _ in traced(direct, direct.out))
    assert not set.intersection(*sides(direct.out))
    summary = direct.call(flow="curate", sources=[f"{url}/**/*.parquet"])
    assert len(summary.sources) == 1 and summary.records.read == len(tokenkiln.open(url)["train"])
