"""The pretrain flow's results, without a server."""

import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

import tokenkiln
from tests.support import GPT2, Project, data_files, documents, read_jsonl, write_jsonl
from tokenkiln import DataError, RecipeError
from tokenkiln.output.verify import find_damage
from tokenkiln.steps.dedup import pairs as matches
from tokenkiln.tasks import shuffle as ordering


def records(output, split="train"):
    return [tuple(record.tolist()) for record in tokenkiln.open(output)[split]]


def built(summary):
    return {name: row.built for name, row in summary.stages.items() if row.built}


@pytest.fixture
def run(direct, tiny_tokenizer):
    """Runs pretrain on a.jsonl, which it first fills with `texts` if they are given."""

    def run(texts=None, **values):
        if texts is not None:
            write_jsonl(direct.folder / "a.jsonl", texts)
        usual = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "shard_bytes": 16_384}
        return direct.call(**usual | values)

    return run


def test_each_record_is_its_reference_ids_and_one_end_token(run, direct):
    from huggingface_hub import hf_hub_download

    texts = [*documents(300), "  unstripped \n", "typed <|endoftext|> stays text"]
    summary = run(texts, tokenizer=GPT2)
    reference = Tokenizer.from_file(hf_hub_download(GPT2, "tokenizer.json"))
    reference.encode_special_tokens = True
    expected = [(*reference.encode(text).ids, 50256) for text in texts]
    assert Counter(records(direct.out)) == Counter(expected)
    assert records(direct.out) != expected
    assert summary.details["engines"] == {"fastokens": len(texts)}
    assert find_damage(direct.out) == []


def test_framing_stripping_and_replacing(run, direct, tiny_tokenizer):
    ids = Tokenizer.from_file(str(tiny_tokenizer / "tokenizer.json")).encode("a pot b").ids
    tokenizer = {"path": tiny_tokenizer, "bos_token_id": 7}
    run([" a kilns b\n"], tokenizer=tokenizer, bos=True, eos=False, strip=True,
        replace={"kiln": "x", "kilns": "pot"})  # fmt: skip
    assert records(direct.out) == [(7, *ids)]


@settings(max_examples=12)
@given(
    numbers=st.lists(st.integers(0, 40), min_size=1, max_size=150),
    seed=st.integers(0, 2**64 - 1),
    repeat=st.integers(1, 3),
)
def test_the_shuffle_is_a_permutation_however_the_work_is_divided(
    tiny_tokenizer, numbers, seed, repeat
):
    texts = [f"text {number}" for number in numbers]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        project = Project(Path(folder), server=None)
        sources = [{"path": write_jsonl(project.folder / "a.jsonl", texts), "repeat": repeat}]
        recipe = {"sources": sources, "tokenizer": tiny_tokenizer, "seed": seed}
        summary = project.call(**recipe, formats=["npy", "jsonl"])
        whole = data_files(project.out)
        rows = read_jsonl(project.out / "train/data-00000.jsonl")
        assert Counter(row["text"] for row in rows) == Counter(texts * repeat)
        assert summary.details["duplicates"] == len(texts) - len(set(texts))
        patch.setattr(ordering, "_part_bytes", lambda total: 3000)
        patch.setattr(matches, "_ROWS_PER_PART", 40)
        project.call(**recipe, formats=["npy", "jsonl"], shard_bytes=512)
        assert data_files(project.out) == whole


def test_the_shuffle_is_uniform_and_keeps_equal_records_apart(run, direct):
    run([*map(str, range(2000)), *["same"] * 200], formats=["jsonl"])
    texts = [row["text"] for row in read_jsonl(direct.out / "train/data-00000.jsonl")]
    numbers = [int(text) for text in texts if text != "same"]
    assert abs(np.corrcoef(numbers, range(2000))[0, 1]) < 0.08
    tenths = Counter(place // 220 for place, text in enumerate(texts) if text == "same")
    assert len(tenths) == 10 and max(tenths.values()) < 40


def test_a_record_keeps_its_split_through_new_seeds_and_new_rows(run, direct):
    texts = documents(1000)
    run(texts * 2, test_fraction=0.2)
    held_out = set(records(direct.out, "test"))
    assert 150 < len(held_out) < 250
    assert held_out.isdisjoint(records(direct.out))
    run(documents(200, seed=1) + texts, test_fraction=0.2, seed=7)
    assert held_out <= set(records(direct.out, "test"))


def test_the_input_format_does_not_change_the_data(run, direct):
    import datasets

    texts = documents(400)
    recipe = {"formats": ["npy", "jsonl", "hf"], "test_fraction": 0.1, "block_tokens": 64}
    run(texts, **recipe)
    expected = data_files(direct.out)
    pq.write_table(pa.table({"id": range(400), "content": texts}), direct.folder / "a.parquet")
    (direct.folder / "a.txt").write_text("\r\n".join(reversed(texts)), "utf-16")
    splits = {"train": texts, "test": ["not read"]}
    saved = {name: datasets.Dataset.from_dict({"text": rows}) for name, rows in splits.items()}
    datasets.DatasetDict(saved).save_to_disk(direct.folder / "saved")
    for source in ("a.parquet", "a.txt", "saved"):
        run(sources=[source], **recipe)
        assert data_files(direct.out) == expected


def test_every_format_holds_the_same_records_in_the_same_order(run, direct, tiny_tokenizer):
    import datasets

    summary = run(documents(500), formats=["npy", "jsonl", "hf"], block_tokens=100,
                  test_fraction=0.2, files_per_split=3)  # fmt: skip
    blocks, opened = datasets.load_from_disk(direct.out / "hf"), tokenkiln.open(direct.out)
    decoder = Tokenizer.from_file(str(tiny_tokenizer / "tokenizer.json"))
    for split in ("train", "test"):
        files = sorted((direct.out / split).glob("tokens-*.npy"))
        flat = np.concatenate([np.load(file) for file in files])
        assert len(files) == 3 and flat.dtype == np.uint16
        whole = flat[: len(flat) // 100 * 100].reshape(-1, 100).tolist()
        assert list(blocks[split]["input_ids"]) == whole
        assert [block.tolist() for block in opened[split].blocks(100)] == whole
        assert np.all(np.array(list(blocks[split]["attention_mask"])) == 1)
        assert summary.details["hf"][split]["dropped_tokens"] == len(flat) % 100
        rows = [r for f in sorted((direct.out / split).glob("data-*.jsonl")) for r in read_jsonl(f)]
        assert [row["text"] for row in rows] == decoder.decode_batch(records(direct.out, split))


def test_more_files_than_records_and_an_empty_split_still_open(run, direct):
    import datasets

    summary = run(["a b c d e f"], formats=["npy", "hf"], block_tokens=2, files_per_split=3,
                  test_fraction=1e-9)  # fmt: skip
    assert [len(split) for split in tokenkiln.open(direct.out).values()] == [1, 0]
    assert len(datasets.load_from_disk(direct.out / "hf")["test"]) == 0
    assert "test split" in summary.warnings[0] and find_damage(direct.out) == []


def test_every_record_is_accounted_for(run, direct):
    texts = documents(600)
    path = write_jsonl(direct.folder / "a.jsonl", [*texts, texts[0], " \n", {"text": None}])
    path.write_text("{broken\n\n" + path.read_text())
    (direct.folder / "b.csv").write_text("id,text\n1,fine\n2,one,too many\n")
    summary = run(sources=["b.csv", "a.jsonl"], dedup="exact", max_bad_fraction=0.5)
    dropped = {"bad_row": 3, "blank": 1, "duplicate": 1}
    assert summary.records.model_dump() == {
        "read": 606,
        "added": 0,
        "kept": 601,
        "dropped": dropped,
    }
    assert len(records(direct.out)) == 601
    rejected = [
        (Path(r["file"]).name, r["line"]) for r in read_jsonl(direct.out / "rejected.jsonl")
    ]
    assert rejected == [("a.jsonl", 1), ("a.jsonl", 605), ("b.csv", 3)]


def test_a_limit_counts_rows_across_files(run, direct):
    write_jsonl(direct.folder / "b.jsonl", documents(50, seed=1))
    assert run(documents(30), sources=["*.jsonl"], limit=40).records.read == 40


def test_only_what_a_change_touches_is_rebuilt(run, direct):
    texts = [*documents(1500), {"text": 5}]
    assert built(run(texts))["tokenize"] > 10
    untouched = os.stat(direct.out / "train/tokens-00000.npy")
    assert built(run()) == {}
    assert os.path.samestat(os.stat(direct.out / "train/tokens-00000.npy"), untouched)
    assert built(run(output="elsewhere")) == {"publish": 1}
    shutil.copy(direct.folder / "a.jsonl", direct.folder / "moved.jsonl")
    assert built(run(sources=["moved.jsonl"])) == {"origins": 1, "to_index": 1, "publish": 1}
    assert "tokenize" not in built(run(seed=1, test_fraction=0.1, formats=["hf", "jsonl"]))
    assert built(run(["a new first row", *texts]))["tokenize"] <= 2
    assert read_jsonl(direct.out / "rejected.jsonl")[0]["line"] == 1502


def test_two_swapped_vocabulary_ids_rebuild(run, direct, tiny_tokenizer):
    path = Path(shutil.copy(tiny_tokenizer / "tokenizer.json", direct.folder / "mine.json"))
    run(["xz"], tokenizer=path)
    [(x, z, end)] = records(direct.out)
    definition = json.loads(path.read_text())
    definition["model"]["vocab"] |= {"x": z, "z": x}
    path.write_text(json.dumps(definition))
    run(tokenizer=path)
    assert records(direct.out) == [(z, x, end)]


@pytest.mark.parametrize("stage", ["load", "tokenize", "sort", "shuffle", "to_npy"])
@pytest.mark.parametrize("deleted", [True, False])
def test_a_damaged_entry_is_rebuilt_alone(run, direct, stage, deleted):
    run(documents(300))
    entry = direct.entries(stage)[0]
    if deleted:
        shutil.rmtree(entry)
    else:
        largest = max(entry.rglob("*"), key=lambda path: path.is_file() and path.stat().st_size)
        largest.write_bytes(largest.read_bytes()[::-1])
    assert built(run()) == {stage: 1}


def test_a_damaged_output_is_found_and_restored(run, direct):
    run(documents(50))
    path = direct.out / "train/tokens-00000.npy"
    whole = path.read_bytes()
    path.write_bytes(whole[:-2] + b"\1\1")
    assert find_damage(direct.out) == ["train/tokens-00000.npy differs from its checksum"]
    assert built(run()) == {"publish": 1}
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([], "No record is left"),
        (["", " "], "2 blank"),
        (["a", {"text": 1}], r"1 of 2 rows are bad.*\n.*a.jsonl, line 2: .*a number"),
    ],
)
def test_a_failed_run_leaves_the_old_output(run, direct, texts, message):
    run(["the old text"])
    before = data_files(direct.out)
    with pytest.raises(DataError, match=message):
        run(texts)
    assert data_files(direct.out) == before


def test_a_folder_that_holds_other_things_is_never_replaced(run, direct):
    run(["text"], formats=["jsonl"])
    for source in ("out", "out/train/*.jsonl"):
        with pytest.raises(RecipeError, match="which this run needs"):
            run(sources=[source])
    (direct.out / "notes.md").write_text("mine")
    run()
    with pytest.raises(RecipeError, match="is a file"):
        run(output="out/notes.md")
    assert (direct.out / "notes.md").read_text() == "mine"


def test_an_output_inside_a_source_folder_is_not_read_back(run):
    recipe = {"sources": ["."], "formats": ["jsonl"]}
    assert run(documents(5), **recipe).records.read == run(**recipe).records.read == 5


def test_a_text_column_with_an_unusual_name_is_reported(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", [{"note": "a b", "stars": 2}])
    [source] = direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer).sources
    assert source.reading.in_words() == "read as documents, text from note"


def test_a_file_whose_name_is_not_utf8_is_read(direct, tiny_tokenizer):
    name = os.fsdecode(b"j\xe4rvi.jsonl")
    write_jsonl(direct.folder / "corpus" / name, ["a", {"text": None}])
    direct.call(sources=["corpus"], tokenizer=tiny_tokenizer, max_bad_fraction=0.5)
    (rejected,) = read_jsonl(direct.out / "rejected.jsonl")
    assert rejected["file"].endswith(r"j\xe4rvi.jsonl")
