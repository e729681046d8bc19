"""Inputs that could be misread in silence are read as they were meant, or refused by name."""

import gzip
import json
import random
import textwrap
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, documents, read_jsonl, write_jsonl
from tests.test_readers import as_json, as_jsonl, read
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.recipe_files import Quoted, read_recipe
from tokenkiln.base.validation import validate
from tokenkiln.base.zstd import zstd
from tokenkiln.flows import PretrainRecipe
from tokenkiln.records.rows import Reading
from tokenkiln.sources.files.discovery import find_files
from tokenkiln.sources.places.path import PathSource
from tokenkiln.sources.readers.tables.batches import read_batches
from tokenkiln.sources.readers.text.wrapped_prose import is_wrapped
from tokenkiln.store.files import files_under

NOTES = (ROOT / "examples" / "data" / "kiln-notes.txt").read_text().strip().split("\n\n")


def curated(direct, *sources, **recipe):
    summary = direct.call(flow="curate", sources=sources, formats=["jsonl"], **recipe)
    rows = [row for path in sorted(direct.out.glob("train/*.jsonl")) for row in read_jsonl(path)]
    return rows, summary


def found(folder, names, pattern="", **source):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    location = str(folder / pattern)
    return find_files(location, PathSource(path=location, **source))


@pytest.mark.parametrize("first", ['"A 12" by 3" nail', '"A nail'])
@pytest.mark.parametrize("has_numbers", [True, False])
def test_stray_quotes_in_a_csv_hide_no_line(first, has_numbers):
    cells = [first, *(f"row {number}" for number in range(19)), 'A screen of 15"']
    ids = [f"{'' if has_numbers else 'n'}{number}" for number in range(1, 22)]
    data = "id,text\n" + "".join(f"{own},{cell}\n" for own, cell in zip(ids, cells, strict=True))
    texts, bad = read("a.csv", data, field="text")
    if first.count('"') == 1 and not has_numbers:  # one sound cell of many lines, for all we know
        assert "row 18" in texts[0]
    else:
        assert texts == cells[1:] and list(bad) == [2]


@pytest.mark.parametrize("data", ["good morning\nthank you\nsee you\n", "apple\npear\n"])
def test_a_lone_column_without_a_header_loses_no_row(data):
    with pytest.raises(DataError, match="`column_names`"):
        read("a.csv", data)
    assert read("a.csv", data, column_names=("text",)) == (data.splitlines(), {})


@pytest.mark.parametrize(
    "data",
    [
        "sentence,\na b,\nc,\n",
        "```csv\nsentence\na b\nc\n```\n",
    ],
)
def test_a_lone_columns_name_is_found_among_what_surrounds_it(data):
    assert read("a.csv", data) == (["a b", "c"], {})


def test_a_csv_as_spark_writes_it():
    data = '1;"He said \\"hi\\"; and left"\n2;C:\\kiln\n3;"a\\\\b\nc"\n'
    texts, bad = read("a.csv", data, column_names=("id", "text"))
    assert (texts, bad) == (['He said "hi"; and left', "C:\\kiln", "a\\b\nc"], {})


@pytest.mark.parametrize("orient", [None, "index", "split", "table", "records"])
@pytest.mark.parametrize("indent", [0, 2])
def test_json_as_pandas_writes_it(orient, indent):
    frame = pd.DataFrame({"id": [7, 8, 9], "text": ["a", "b", "c"]}, index=[5, 2, 11])
    assert read("a.json", frame.to_json(orient=orient, indent=indent)) == (["a", "b", "c"], {})


def test_json_by_column_is_read_or_its_cause_is_named():
    texts = documents(300)
    assert read("a.json", json.dumps({"text": texts}))[0] == texts
    with pytest.raises(DataError, match='orient="records"'):
        read("a.json", pd.DataFrame({"text": texts}).to_json(), max_record_bytes=5000)


@pytest.mark.parametrize("indent", [None, 1])
def test_an_object_around_the_records_is_never_the_corpus(indent):
    data = [{"text": "one"}, {"text": "two"}]
    written = partial(json.dumps, indent=indent)
    assert read("a.json", written({"version": "1.0", "data": data})) == (["one", "two"], {})
    described = written({"title": "T", "content": "about this set", "data": data})
    with pytest.raises(DataError, match="`records: data`"):
        read("a.json", described)
    assert read("a.json", described, records="data")[0] == ["one", "two"]
    assert read("a.json", described, records=".")[0] == ["about this set"]
    with pytest.raises(DataError, match="`records: train` or `records: test`"):
        read("a.json", written({"train": data, "test": data}))
    for inner, advice in (
        ({"data": ["one fish", "two fish"]}, "`records: data`"),
        ({"result": {"items": data}}, "`records: result.items`"),
        ({"data": {"a": data[0], "b": data[1]}}, "holds records by name"),
    ):
        with pytest.raises(DataError, match=advice):
            read("a.json", written({"content": "about this set"} | inner))
    assert read("a.json", written({"ok": True, "result": {"items": data}}))[0] == ["one", "two"]
    annotated = {"text": "Paris is old.", "entities": [{"text": "Paris"}, {"text": "old"}]}
    with pytest.raises(DataError, match="`records: entities`"):
        read("a.json", written(annotated))


@pytest.mark.parametrize("indent", [None, 1])
def test_a_wrapped_list_is_streamed_whatever_its_size(indent):
    texts = documents(2000)
    whole = {"other": [1, 2], "result": {"rows": [{"text": text} for text in texts]}, "n": 1}
    data = json.dumps(whole, indent=indent)
    with pytest.raises(DataError, match="`records"):
        read("a.json", data, max_record_bytes=5000)
    assert read("a.json", data, max_record_bytes=5000, records="result.rows") == (texts, {})
    with pytest.raises(DataError, match="truncated"):
        read("a.json", data[:-30], records="result.rows")


@pytest.mark.parametrize("broken", ['{"text": oops}', '{"text": "lost}', '{"text": "x"'])
def test_a_broken_element_of_an_array_on_one_line_spoils_no_other(broken):
    texts, bad = read("a.json", f'[{{"text": "a"}}, {broken}, {{"text": "b"}}, {{"text": "c"}}]')
    assert texts == ["a", "b", "c"] and list(bad) == [2]


@pytest.mark.parametrize("write", [as_json, as_jsonl])
def test_json_in_a_markdown_fence_is_read(write):
    assert read("a.json", f"```json\n{write(['a', 'b'])}```\n") == (["a", "b"], {})


def test_a_picture_is_not_taken_for_text_in_another_encoding():
    picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x06\0\0\0\x1f\x15\xc4\x89"
    with pytest.raises(DataError, match=r"binary file.*`exclude`") as raised:
        read("a.txt", picture + random.Random(0).randbytes(300))
    assert "utf-16" not in str(raised.value)


@pytest.mark.parametrize("width", [40, 60, 72, 80])
@pytest.mark.parametrize("between", ["\n\n", "\n"])
def test_wrapped_prose_is_never_shredded(width, between):
    wrapped = between.join(textwrap.fill(note, width) for note in NOTES)
    with pytest.raises(DataError, match="`text_unit`"):
        read("a.txt", wrapped)
    assert read("a.txt", wrapped, text_unit="file")[0] == [wrapped]
    assert is_wrapped(textwrap.fill(NOTES[2], width))
    assert is_wrapped(textwrap.fill(" ".join(documents(30)), width))


@pytest.mark.parametrize(
    "lines",
    [
        NOTES,
        documents(300, words=8),
        [f"document number {number} of a corpus about kilns" for number in range(200)],
        [f"Sentence {number} is about a kiln. It is number {number}" for number in range(200)],
        [" ".join(random.Random(seed).choices(NOTES[0].split(), k=12)) for seed in range(200)],
        ["".join(random.Random(seed).choices("acgt", k=60)) for seed in range(50)],
        ["a cat on a mat", "two dogs in the park at noon", "the red door", "a kiln at night"],
    ],
    ids=["paragraphs", "phrases", "a template", "sentences", "words", "sequences", "captions"],
)
def test_a_record_a_line_is_not_taken_for_wrapped_prose(lines):
    assert read("a.txt", "\n".join(lines)) == (lines, {})


@pytest.mark.parametrize("split", [None, "train"])
@pytest.mark.parametrize(
    "names",
    [
        ["train.jsonl", "test.jsonl"],
        ["Train.csv", "TEST.csv"],
        ["corpus.jsonl", "test.jsonl", "test-01.jsonl.gz"],
        ["train/a.csv", "dev/a.csv", "test/a.csv"],
        ["set_train_1.json", "set-eval.json", "notes.txt"],
        ["split=train/part-0.parquet", "split=test/part-0.parquet"],
    ],
)
def test_a_folder_gives_only_its_training_split(tmp_path, names, split):
    _, taken, warnings = found(tmp_path, names, split=split)
    assert taken == names[:1] and "passed over" in warnings[0]


def test_other_splits_are_there_for_the_asking(tmp_path):
    names = ["dev.jsonl", "test.jsonl", "train.jsonl"]
    assert found(tmp_path, names, split="test").names == ["test.jsonl"]
    assert found(tmp_path, names, split="dev").names == ["dev.jsonl"]
    assert found(tmp_path, names, split="held-out").names == names[:2]
    unsplit = ["part.jsonl", "train.jsonl"]
    assert found(tmp_path / ".other", unsplit, split="held-out").names == unsplit
    assert found(tmp_path, names, split="all").names == names
    assert found(tmp_path, names, "*.jsonl").names == names
    with pytest.raises(RecipeError, match="no split 'tset'"):
        found(tmp_path, names, split="tset")


def test_a_name_that_happens_to_hold_a_splits_word_hides_no_file(tmp_path):
    names = ["a.txt", "b.txt", "c.txt", "night-train.txt", "test-drive.txt"]
    assert found(tmp_path, names).names == names
    parts = ["data/en-00000-of-00001.jsonl", "data/fi-00000-of-00001.jsonl"]
    assert found(tmp_path / "parts", parts).names == parts


def test_include_and_exclude_choose_among_a_folders_files(tmp_path):
    names = ["a.jsonl", "b.csv", "drafts/c.jsonl", "more/d.jsonl", "more/drafts/e.jsonl"]
    chosen = found(tmp_path, names, include=["**/*.jsonl"], exclude=["drafts/**"])
    assert chosen.names == [names[0], *names[3:]] and not chosen.warnings
    assert found(tmp_path, names, exclude=["drafts", "*.csv"]).names == [names[0], names[3]]
    with pytest.raises(RecipeError, match="`include`"):
        found(tmp_path, names, include="*.parquet")


def test_documents_come_from_a_folder_only_if_it_has_no_other_data_or_they_are_asked_for(tmp_path):
    documents = ["README.md", "notes.md", "tools/script.py"]
    assert found(tmp_path, documents).names == documents
    _, names, (warning,) = found(tmp_path, ["a.jsonl"])
    assert names == ["a.jsonl"] and "3 file(s)" in warning
    assert found(tmp_path, [], include="*.md").names == documents[:2]
    assert found(tmp_path, [], format="markdown").names == documents[:2]
    assert found(tmp_path, [], "**/*.py").names == documents[2:]
    assert found(tmp_path, [], format="text").names == ["a.jsonl", *documents[1:]]


def test_what_spark_leaves_beside_its_data_is_passed_over(tmp_path):
    part = "part-00000-1b.c000.snappy.parquet"
    names = [part, "_SUCCESS", f".{part}.crc", "_committed_12", f"_temporary/0/{part}"]
    assert found(tmp_path, names)[1:] == ([part], [])
    assert found(tmp_path, names, "*").names == [part]
    with pytest.raises(RecipeError, match="Delta table"):
        found(tmp_path, ["_delta_log/00000000000000000000.json"])


def test_a_partitioned_table_keeps_the_columns_in_its_folders_names(direct):
    table = pa.table({"body": ["hei", "hej"], "lang": ["fi", "sv"]})
    pq.write_to_dataset(table, direct.folder / "set", partition_cols=["lang"])
    assert curated(direct, "set")[0] == table.to_pylist()


def test_a_source_has_a_limit_of_its_own(direct):
    write_jsonl(direct.folder / "a.jsonl", ["a1", "a2", "a3"])
    write_jsonl(direct.folder / "b.jsonl", ["b1", "b2", "b3"])
    sources = {"path": "a.jsonl", "limit": 2}, "b.jsonl", {"path": "a.jsonl", "limit": "1e0"}
    texts = ["a1", "a2", "b1", "b2", "b3", "a1"]
    assert [row["text"] for row in curated(direct, *sources)[0]] == texts
    assert [row["text"] for row in curated(direct, *sources, limit=3)[0]] == texts[:3]


def test_max_bad_fraction_holds_for_each_source(direct):
    write_jsonl(direct.folder / "good.jsonl", documents(1000))
    (direct.folder / "small.jsonl").write_text("{broken\n" * 3)
    with pytest.raises(DataError, match=r"3 of 3 rows are bad in .*small.jsonl"):
        curated(direct, "good.jsonl", "small.jsonl")


def test_pretraining_refuses_chat_data(direct, tiny_tokenizer):
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
    write_jsonl(direct.folder / "a.jsonl", [{"id": f"c{n}", "conversations": turns} for n in "12"])
    with pytest.raises(RecipeError, match="chat data"):
        direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer)


@pytest.mark.parametrize("name", ["id", "doc_id", "docId", "URL"])
def test_an_identifier_is_never_guessed_to_be_the_text(direct, tiny_tokenizer, name):
    write_jsonl(direct.folder / "a.jsonl", [{name: "d-1", "page": {"body": "A kiln."}}] * 2)
    with pytest.raises(RecipeError, match="`field`"):
        direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_a_page_in_place_of_a_file_is_an_error(direct, name):
    (direct.folder / name).write_text("\n<!DOCTYPE html>\n<html>\n<p>Sign in</p>\n</html>\n")
    handler = partial(SimpleHTTPRequestHandler, directory=direct.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(DataError, match="an HTML page"):
                curated(direct, f"http://127.0.0.1:{server.server_port}/{name}")
        finally:
            server.shutdown()


@pytest.mark.parametrize("store_schema", [True, False])
def test_a_bulky_column_is_decoded_only_for_a_run_that_may_read_it(tmp_path, store_schema):
    bulky = pa.DictionaryArray.from_arrays([0] + [1] * 199, ["small", "x" * 2**20])
    table = pa.table({"text": documents(200), "id": range(200), "page": bulky})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=store_schema)

    def first_batch(needed):
        reading = Reading("parquet", needed=needed)
        return next(read_batches(tmp_path / "a.parquet", reading, tmp_path / "scratch"))

    assert first_batch(("text",)).schema.names == ["text", "id"]
    assert first_batch(None).schema.names == table.schema.names and len(first_batch(None)) < 40


def test_pretraining_leaves_a_bulky_column_in_its_file(direct, tiny_tokenizer):
    bulky = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 2**20])
    pq.write_table(pa.table({"text": documents(5000), "page": bulky}), direct.folder / "a.parquet")
    summary = direct.call(sources=["a.parquet"], tokenizer=tiny_tokenizer)
    assert summary.records.kept == 5000 and summary.stages["tokenize"].built == 1


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [("a.jsonl", '{"text": "a"}\n' * 2000, "{broken\n"), ("a.csv", "id,text\n1,a\n", "a,b,c\n")],
)
def test_a_flood_of_bad_lines_stops_the_run_before_any_is_processed(direct, name, start, line):
    (direct.folder / name).write_text(start + line * 30_000)
    with pytest.raises(DataError, match=r"(?s)At least .* rows are bad.*line"):
        curated(direct, name)
    assert [path.name for path in (direct.workspace / "cache").iterdir()] == ["load"]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.txt.gz"])
def test_an_archive_of_one_endless_line_is_refused_and_leaves_nothing(direct, name):
    member = gzip.compress(b"a" * 2**24, 1)
    start = gzip.compress(b'{"text": "a"}\n{"text": "')
    (direct.folder / name).write_bytes(start + member * 20)
    with pytest.raises(DataError, match="line 2 is far larger than `max_record_bytes`"):
        curated(direct, name, max_record_bytes=2**21)
    assert sum(path.stat().st_size for path in files_under(direct.workspace).values()) < 10_000


def test_a_long_line_in_an_archive_is_one_bad_row():
    data = gzip.compress(as_jsonl(["a", "x" * 3 * 2**20, "b", "y" * 2**21]).encode()[:-1], 1)
    texts, bad = read("a.jsonl.gz", data, max_record_bytes=2**20)
    assert texts == ["a", "b"] and sorted(bad) == [2, 4]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", '{"text": "a"}\n{"SECRET": "x"}\n{"text": SECRET}\n"SECRET"\n'),
        ("a.json", '[{"text": "a"},\n{"text": "SECRET\\q"},\n["SECRET"]]'),
        ("a.csv", 'id,text\n1,a\n2,"SECRET" x\n3,SECRET,more\n'),
    ],
)
def test_no_reason_quotes_its_row(name, data):
    texts, bad = read(name, data)
    assert texts == ["a"] and len(bad) >= 2 and "SECRET" not in str(bad)


@pytest.mark.parametrize(
    "member", ["[{0},{0},{0},{0},{0},{0},{0},{0},{0}]", "{{<<: [{0},{0},{0},{0}]}}"]
)
def test_a_recipe_of_nested_aliases_is_refused_at_once(tmp_path, member):
    levels = [f"a{n + 1}: &a{n + 1} " + member.format(f"*a{n}") for n in range(14)]
    (tmp_path / "recipe.yaml").write_text("\n".join(["a0: &a0 {x: y}", *levels]))
    with pytest.raises(RecipeError, match=r"aliases.*limit"):
        read_recipe(tmp_path / "recipe.yaml")


def test_a_recipe_may_use_aliases_and_quote_a_number(tmp_path):
    (tmp_path / "recipe.yaml").write_text(
        "a: &a {x: '1', y: 2}\nb: {<<: *a, x: 3, z: '4'}\nc: &c [*c]"
    )
    with pytest.raises(RecipeError, match="aliases"):
        read_recipe(tmp_path / "recipe.yaml")
    (tmp_path / "recipe.yaml").write_text("a: &a {x: '1', y: 2}\nb: {<<: *a, x: 3, z: '4'}")
    merged = read_recipe(tmp_path / "recipe.yaml")["b"]
    assert merged == {"x": "3", "y": "2", "z": "4"}
    assert [key for key, value in merged.items() if isinstance(value, Quoted)] == ["z"]


def recipe_with(**values):
    return validate(PretrainRecipe, {"sources": ["a"], "tokenizer": "t", "output": "o"} | values)


@pytest.mark.parametrize(
    ("given", "count"), [("1e5", 10**5), ("100k", 10**5), ("2B", 2 * 10**9), ("1.5M", 1_500_000)]
)
def test_a_count_may_be_spelled_as_people_say_it(given, count):
    recipe = recipe_with(total_tokens=given, sources=[{"path": "a", "limit": given}])
    assert recipe.total_tokens == recipe.sources[0].limit == count


@pytest.mark.parametrize("given", ["1.5", "100.000", "1,5M", "many", "0k"])
def test_a_count_that_is_unclear_is_refused(given):
    with pytest.raises(RecipeError, match="total_tokens"):
        recipe_with(total_tokens=given)


def test_an_unknown_key_gets_advice_that_fits():
    with pytest.raises(RecipeError, match="It belongs under `tokenizer`"):
        recipe_with(pad_token_id=1)
    with pytest.raises(RecipeError, match="It belongs under `tokenizer`"):
        recipe_with(special_tokens={})
    with pytest.raises(RecipeError, match="Did you mean 'test_fraction'"):
        recipe_with(test_fracton=0.1)
    with pytest.raises(RecipeError, match="Choose from"):
        recipe_with(sources=[{"path": "a", "lines_wanted": 1}])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "ZST"])
@pytest.mark.parametrize("content", [b"", b"\x1f", b"\x28\xb5\x2f", b"BZh91AY", bytes(9000)])
def test_an_archive_that_lost_its_start_stops_the_run(direct, suffix, content):
    write_jsonl(direct.folder / "a.jsonl", [f"Row {n}." for n in range(500)])
    (direct.folder / f"b.jsonl.{suffix}").write_bytes(content)
    with pytest.raises(DataError, match=rf"b\.jsonl\.{suffix}: .*truncated or damaged"):
        direct.call(flow="curate", sources=["a.jsonl", f"b.jsonl.{suffix}"])


def test_an_archive_of_nothing_is_an_empty_file(direct):
    write_jsonl(direct.folder / "a.jsonl", ["Clay."])
    (direct.folder / "b.jsonl.zst").write_bytes(zstd.compress(b""))
    assert direct.call(flow="curate", sources=["a.jsonl", "b.jsonl.zst"]).records.kept == 1
