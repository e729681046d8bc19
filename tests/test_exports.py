"""Each export gives its real reader the same ids as the npy files."""

import json
import warnings

import numpy as np
import pyarrow.parquet as pq
import pytest

import tokenkiln
from tests import chat_support
from tests.chat_support import chat
from tests.support import GPT2, data_files, documents, read_jsonl, write_jsonl
from tokenkiln.store.files import digest_bytes

chat_tokenizer = chat_support.chat_tokenizer
EXPORTS = ["megatron", "nanotron", "llmc", "parquet"]


@pytest.fixture(params=["uint16", "uint32"])
def exported(request, direct, tiny_tokenizer):
    """Two files a split. The wide vocabulary moves the space to id 70,000."""
    definition = json.loads((tiny_tokenizer / "tokenizer.json").read_text())
    if request.param == "uint32":
        vocabulary = definition["model"]["vocab"]
        vocabulary |= {f"unused{number}": number for number in range(400, 70_000)}
        vocabulary["unused"], vocabulary["Ġ"] = vocabulary["Ġ"], 70_000
    (direct.folder / "words").mkdir()
    (direct.folder / "words/tokenizer.json").write_text(json.dumps(definition))
    write_jsonl(direct.folder / "a.jsonl", [*documents(200), "two  spaces"])
    options = {"test_fraction": 0.2, "files_per_split": 2, "formats": ["npy", "jsonl", *EXPORTS]}
    direct.call(sources=["a.jsonl"], tokenizer="./words", **options)
    dataset = tokenkiln.open(direct.out)
    assert dataset["train"][0].dtype == request.param
    return dataset


def as_lists(records):
    return [record.tolist() for record in records]


@pytest.mark.slow
def test_megatron_reads_the_same_records(exported):
    with warnings.catch_warnings(action="ignore"):
        module = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    for name, split in exported.items():
        found = []
        for number in range(2):
            file = module.IndexedDataset(str(exported.path / f"megatron/{name}-{number:05d}"))
            assert file.document_indices.tolist() == list(range(len(file) + 1))
            found += [file[index].tolist() for index in range(len(file))]
        assert found == as_lists(split)


def test_datatrove_reads_the_same_ids_and_document_starts(exported):
    module = pytest.importorskip("datatrove.utils.dataset")
    for name in exported:
        for number in range(2):
            ids = np.load(exported.path / f"{name}/tokens-{number:05d}.npy")
            offsets = np.load(exported.path / f"{name}/offsets-{number:05d}.npy")
            path = exported.path / f"nanotron/{name}/data-{number:05d}.ds"
            file = module.DatatroveFileDataset(
                str(path), len(ids) - 1, ids.itemsize, return_positions=True
            )
            window = file[0]
            assert window["input_ids"].tolist() == ids.tolist()
            assert np.flatnonzero(window["positions"] == 0).tolist() == offsets[:-1].tolist()
            lines = path.with_suffix(".ds.metadata").read_text().splitlines()
            assert lines[:2] == [f"tokenizer|{ids.itemsize}", str(len(ids))]


def test_llmc_puts_the_delimiter_before_each_document(exported):
    split = exported["train"]
    dtype, found = split[0].dtype, []
    for path in sorted(exported.path.glob("llmc/train-*.bin")):
        ids, header = np.fromfile(path, dtype, offset=1024), np.fromfile(path, "<i4", 256)
        version = [20240520, 1] if dtype == np.uint16 else [20240801, 7]
        assert header.tolist() == [*version, len(ids)] + [0] * 253
        found += ids.tolist()
    assert found == [token for record in as_lists(split) for token in [0, *record[:-1]]]


def test_parquet_has_a_row_for_each_record(exported):
    for name, split in exported.items():
        table = pq.read_table(exported.path / "parquet" / name)
        files = sorted(exported.path.glob(f"{name}/data-*.jsonl"))
        texts = [row["text"] for file in files for row in read_jsonl(file)]
        assert table.to_pydict() == {"text": texts, "input_ids": as_lists(split)}


def test_parquet_keeps_conversations_with_their_masks_and_packs(direct, chat_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", [chat(text, "是。") for text in documents(40)])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml"}
    recipe |= {"packing": True, "max_tokens": 600, "formats": ["npy", "jsonl", "parquet"]}
    packs = direct.call(flow="sft", sources=["a.jsonl"], **recipe).details["packing"]["train"]
    table, train = pq.read_table(direct.out / "parquet/train").to_pydict(), direct.out / "train"
    assert list(map(json.loads, table["record"])) == read_jsonl(train / "data-00000.jsonl")
    for column, file in (("input_ids", "tokens"), ("assistant_masks", "mask")):
        assert np.array_equal(np.concatenate(table[column]), np.load(train / f"{file}-00000.npy"))
    sizes = np.add.reduceat(
        list(map(len, table["input_ids"])), np.flatnonzero(table["starts_pack"])
    )
    assert 1 < len(sizes) == packs["packs"] < 40
    assert sizes.max() <= 600


def test_adding_formats_tokenises_nothing_and_their_bytes_are_pinned(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", documents(50))
    recipe = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer / "tokenizer.json"}
    direct.call(**recipe)
    assert direct.call(**recipe, formats=["parquet"]).stages["tokenize"].built == 0
    summary = direct.call(**recipe, formats=["megatron", "nanotron", "llmc"])
    assert summary.stages["tokenize"].built == summary.stages["shuffle"].built == 0
    assert "nanotron loads the tokenizer" in summary.warnings[0]
    files = data_files(direct.out)
    digests = {
        name: digest_bytes(b"".join(data for path, data in files.items() if name in path))[:12]
        for name in ("megatron", "nanotron", "llmc")
    }
    # A change here needs a new version of the format's stage.
    assert digests == {
        "llmc": "bf8839032e4e",
        "megatron": "7087d65ff2cb",
        "nanotron": "c31aac28577a",
    }


def test_no_export_writes_a_file_without_records(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", ["only one"])
    options = {"files_per_split": 3, "test_fraction": 1e-9, "formats": EXPORTS}
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, **options)
    names = [name for name in data_files(direct.out) if not name.startswith("tokenizer/")]
    assert len(names) == 7
    assert all("train" in name and "00000" in name for name in names)


def test_no_llmc_shard_is_shorter_than_a_batch(direct, tiny_tokenizer, monkeypatch):
    monkeypatch.setattr("tokenkiln.formats.llmc._BATCH_TOKENS", 3000)
    write_jsonl(direct.folder / "a.jsonl", documents(200))
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, formats=["llmc"], files_per_split=40)
    sizes = [np.fromfile(path, "<i4", 3)[2] for path in direct.out.glob("llmc/*.bin")]
    assert len(sizes) > 1 and min(sizes) > 3000


@pytest.mark.parametrize(("overrides", "named"), [({}, GPT2), ({"eos_token_id": 0}, "tokenizer")])
def test_nanotron_is_pointed_at_the_tokenizer_that_gave_the_ids(direct, overrides, named):
    write_jsonl(direct.folder / "a.jsonl", documents(5))
    direct.call(sources=["a.jsonl"], tokenizer={"path": GPT2} | overrides, formats=["nanotron"])
    (metadata,) = direct.out.glob("nanotron/train/*.metadata")
    assert metadata.read_text().startswith(f"{named}|2")
