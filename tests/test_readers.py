"""Files as people have them give the rows of the clean file, and bad rows spoil no others."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import documents
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.records.ledger import Ledger, rejections
from tokenkiln.records.rows import BadRow, Reading
from tokenkiln.sources.fields import text_field, text_of
from tokenkiln.sources.files.by_name import format_of
from tokenkiln.sources.files.discovery import find_files
from tokenkiln.sources.loading import load, shards_in
from tokenkiln.sources.places.path import PathSource
from tokenkiln.sources.reader import READERS
from tokenkiln.sources.readers.json import values as json_values
from tokenkiln.store.files import InputFile, hash_file, stamp
from tokenkiln.store.workspace import Workspace

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXTS = ["first, with a comma", 'a "quote"; and\ttab', "two\nlines", "你好 🔥", " padded "]
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


class Lines(Ledger):
    def __init__(self, shard, bad):
        super().__init__()
        self.shard, self.bad = shard, bad

    def reject(self, index, reason):
        self.bad[self.shard.position(index).line] = str(reason)


def read(name, data, field=None, **settings):
    """The texts of a file, and the reason for each bad line."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        file = InputFile(hash_file(path), name, stamp(path))
        reading = Reading(format_of(name), **settings)
        loaded = Workspace(Path(folder, "workspace")).build(
            load([file], [reading], [READERS[reading.format]()])
        )
        texts, bad = [], dict(rejections(loaded))
        for shard, _, columns, *_ in shards_in(loaded, [file], reading):
            field = text_field(columns, field, name)
            for index, row in shard.rows(ledger := Lines(shard, bad)):
                try:
                    texts.append(text_of(row, field))
                except BadRow as reason:
                    ledger.reject(index, reason)
        return texts, bad


def as_jsonl(texts):
    return "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)


def as_json(texts, indent=2):
    return json.dumps([{"id": [1], "text": text} for text in texts], indent=indent) + "\n"


def as_csv(texts, delimiter=","):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    writer.writerows([("id", "text"), *enumerate(texts)])
    return buffer.getvalue()


def as_table(column, write=pq.write_table, **options):
    sink = io.BytesIO()
    write(pa.table({"id": range(len(column)), "text": column}), sink, **options)
    return sink.getvalue()


def write_arrow(table, sink, new=pa.ipc.new_stream):
    with new(sink, table.schema) as writer:
        writer.write_table(table)


WRITERS = {
    "a.jsonl": as_jsonl,
    "a.json": as_json,
    "a.csv": as_csv,
    "a.tsv": lambda texts: as_csv(texts, "\t"),
    "lines.json": as_jsonl,
    "array.jsonl": lambda texts: as_json(texts, indent=None),
}
SAVED_AS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"\n \n{text}\n\n".encode(),
    "no last newline": lambda text: text.removesuffix("\n").encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", WRITERS)
def test_how_a_file_was_saved_does_not_change_its_texts(name, saved_as):
    assert read(name, SAVED_AS[saved_as](WRITERS[name](TEXTS))) == (TEXTS, {})


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1), min_size=1
    ),
    st.sampled_from(sorted(WRITERS)),
    st.sampled_from(["clean", "bom", "utf-16", "crlf"]),
)
def test_any_texts_survive_every_format(texts, name, saved_as):
    assert read(name, SAVED_AS[saved_as](WRITERS[name](texts)), shard_bytes=256) == (texts, {})


@given(st.lists(st.text('[]{}",\\ a\n'), min_size=1), st.integers(1, 30))
def test_an_array_is_split_rightly_wherever_a_read_ends(texts, characters):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_values, "_READ_CHARACTERS", characters)
        assert read("a.json", as_json(texts)) == (texts, {})


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_archives_are_read_whole_or_refused(kind):
    texts = documents(2000)
    halves = [COMPRESSORS[kind](as_jsonl(half).encode()) for half in (texts[:9], texts[9:])]
    packed = b"".join(halves)
    assert read(f"a.jsonl.{kind}", packed) == (texts, {})
    second_stream_damaged = halves[0] + b"??" + halves[1][2:]
    for damaged in (packed[: len(packed) // 2], packed[:-2], second_stream_damaged):
        with pytest.raises(DataError, match=f"a.jsonl.{kind}: .*truncated or damaged"):
            read(f"a.jsonl.{kind}", damaged)


def test_tables_are_read_whole_or_refused():
    texts = documents(3000)
    files = {
        "a.parquet": as_table(texts, row_group_size=700),
        "dictionary.parquet": as_table(pa.array(texts).dictionary_encode(), row_group_size=700),
        "stream.arrow": as_table(texts, write_arrow),
        "file.arrow": as_table(texts, write_arrow, new=pa.ipc.new_file),
    }
    for name, data in files.items():
        assert read(name, data, shard_bytes=20_000) == (texts, {})
        assert read(name, data, limit=1500)[0] == texts[:1500]
        with pytest.raises(DataError, match="not a whole"):
            read(name, data[: len(data) // 2])


def test_columns_of_arrows_json_type_are_parsed():
    inner = pa.array(['{"body": "a"}', None, "{broken"], pa.json_())
    data = as_table(pa.StructArray.from_arrays([inner], ["meta"]))
    texts, bad = read("a.parquet", data, field="text.meta.body")
    assert texts == ["a"] and sorted(bad) == [2, 3]


def test_a_json_column_may_hold_an_integer_of_any_size():
    column = pa.array([json.dumps({"body": "a", "n": 2**70})], pa.json_())
    assert read("a.parquet", as_table(column), field="text.body") == (["a"], {})


def test_a_null_or_undecodable_cell_of_a_table_is_one_bad_row():
    column = pa.array([b"a", b"\xff", None, b"d"]).view(pa.string())
    texts, bad = read("a.parquet", as_table(column))
    assert texts == ["a", "d"]
    assert "UTF-8" in bad[2] and "null" in bad[3]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "cut', "invalid JSON"),
        (b'{"other": "x"}', "no field 'text'"),
        (b'{"text": 5}', "a number"),
        (b'["text"]', "not a JSON object"),
        (b'{"text": "\xe4"}', "`encoding`"),
        (b'{"text": "\\ud800"}', "surrogate"),
        (b'{"text": "x", "deep": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nested"),
        (b'{"text": "' + b"x" * 30_000 + b'"}', "max_record_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("shard_bytes", [256, 2**20])
def test_a_bad_row_is_reported_by_line_and_its_neighbours_survive(line, reason, place, shard_bytes):
    lines = [b'{"text": "a"}', b'{"text": "b", "score": NaN}']
    lines.insert(place, line)
    data = b"\n" + b"\n".join(lines)
    texts, bad = read("a.jsonl", data, max_record_bytes=20_000, shard_bytes=shard_bytes)
    assert texts == ["a", "b"]
    assert list(bad) == [place + 2] and reason in bad[place + 2]


def test_a_bad_element_of_an_array_is_reported_by_line():
    texts, bad = read("a.json", '[\n{"text": "a"},\n{"text": oops},\n7,\n{\n"text": "b"}\n]')
    assert texts == ["a", "b"] and sorted(bad) == [3, 4]


@pytest.mark.parametrize("indent", [1, 2, "\t"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("lost", ['"', "}"])
def test_an_element_with_a_lost_quote_or_brace_spoils_no_other(indent, place, lost):
    texts = ["a", "b"]
    texts.insert(place, "BROKEN")
    before, _, after = as_json(texts, indent).partition("BROKEN")
    found, bad = read("a.json", f"{before}BROKEN{after.replace(lost, '', 1)}")
    assert found == ["a", "b"] and list(bad) == [2 + 6 * place]


@pytest.mark.parametrize("text", ['[{"text": "a"}, {"text": "b', '[{"text": "a"},'])
def test_a_truncated_array_is_an_error(text):
    with pytest.raises(DataError, match="truncated"):
        read("a.json", text)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "title", ["", "Export of May 2026\n\n", "My corpus{0}\n{0}\n", "sep={0}\n"]
)
def test_csv_separators_and_titles_are_detected(delimiter, title):
    assert read("a.csv", title.format(delimiter) + as_csv(TEXTS, delimiter)) == (TEXTS, {})


def test_a_space_after_each_separator_is_not_text():
    data = 'n, day, body\n1, 2026-01-02, "a, b"\nN/A, 2026-01-03, c\n3, 2026-01-04, d\n'
    assert read("a.csv", data) == (["a, b", "c", "d"], {})


def test_a_line_of_prose_above_an_array_is_one_bad_row():
    texts, bad = read("a.json", "// exported today\n" + as_json(TEXTS))
    assert texts == TEXTS and list(bad) == [1]


def test_a_csv_cell_keeps_its_own_line_ends():
    assert read("a.csv", 'text\r\n"a\nb"\r\n"c\r\nd"\r\n')[0] == ["a\nb", "c\r\nd"]


def test_broken_csv_rows_spoil_no_others():
    texts, bad = read("a.csv", 'id,text\n1,a\n2,"open\n3,b\n4,too,many\n5,"c"\n')
    assert texts == ["a", "b", "c"] and sorted(bad) == [3, 5]


def test_a_tsv_may_hold_bare_quotes():
    assert read("a.tsv", 'id\ttext\n1\t"Hi," she said\n2\t5" disk\n')[0] == [
        '"Hi," she said',
        '5" disk',
    ]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hello there', "plain", 'the end"', "last"],
        ['"Hello', 'there"', 'said "x" twice', 'a 5" disk', '"Speech."'],
        [*["plain"] * 150_000, '"Hello there', "plain", 'the end"'],
    ],
    ids=["across rows", "among bare quotes", "far down"],
)
def test_quotes_in_an_unquoted_tsv_join_no_rows(texts):
    assert read("a.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)) == (texts, {})


def test_the_later_lines_of_a_broken_cell_are_not_records():
    texts, bad = read("a.csv", 'id,text\n1,"one\nwell, he said "x" here\nso, three"\n2,"b, c"\n')
    assert texts == ["b, c"] and list(bad) == [2, 3, 4]


@pytest.mark.parametrize(
    "data",
    [
        "The first sentence of a long corpus.\nThe second one.\n",
        "1,hello world\n2,another line\n",
        "ham,See you\nspam,Win now\nham,On my way\nham,Fine\n",
        "1,What did you think of it?\n2,It was good.\n3,text\n4,Bad\n",
    ],
)
def test_a_csv_without_a_header_is_refused(data):
    with pytest.raises(DataError, match="no header"):
        read("a.csv", data)


@pytest.mark.parametrize(
    ("data", "texts"),
    [
        ("word\napple\ntext\npear\n", ["apple", "text", "pear"]),
        (",0\n0,a b\n1,c d\n", ["a b", "c d"]),
        ("id,text\n1,a\n\ufeffid,text\n2,b\n", ["a", "b"]),
        ('id,body\n1,"' + "a, b, c\n" * 140_000 + '"\n2,d\n', ["a, b, c\n" * 140_000, "d"]),
    ],
    ids=["a cell that reads text", "from pandas", "joined by cat", "a long first cell"],
)
def test_a_header_is_told_from_data(data, texts):
    assert read("a.csv", data) == (texts, {})


def test_rows_that_are_lists_are_not_taken_apart():
    texts, bad = read("a.jsonl", '["en", "hello"]\n["fi", "hei"]\n')
    assert texts == [] and sorted(bad) == [1, 2]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "привет\nдостопримечательность".encode("utf-16-le"), "`encoding`"),
        ("a.txt", "ภาษาไทยไม่มีช่องว่าง\n".encode("utf-16-be"), "`encoding`"),
        ("a.txt", "version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
        ("a.json", "[" * 10**6, "nested too deeply"),
    ],
    ids=["cyrillic utf-16", "thai utf-16", "lfs pointer", "endless nesting"],
)
def test_a_file_that_would_be_misread_is_refused(name, data, message):
    with pytest.raises(DataError, match=message):
        read(name, data)


def test_plain_text_by_line_paragraph_or_file():
    text = "a\r\nb\r\n\r\nc\r\n"
    assert read("a.txt", text)[0] == ["a", "b", "c"]
    assert read("a.txt", text, text_unit="paragraph")[0] == ["a\nb", "c"]
    assert read("a.txt", text, text_unit="file")[0] == ["a\nb\n\nc"]


def test_fasta_joins_wrapped_sequences():
    assert read("a.fasta", "; note\n>one x\nMK\nV \n\n>two\r\nAA") == (["MKV", "AA"], {})


def test_another_encoding_is_named_not_guessed():
    data = "plain\njärvi\n".encode("cp1252")
    texts, bad = read("a.txt", data)
    assert texts == ["plain"] and "`encoding`" in bad[2]
    assert read("a.txt", data, encoding="cp1252") == (["plain", "järvi"], {})


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"sequence": "c", "content": "b", "text": "a"}, "a"),
        ({"sequence": "c", "content": "b", "url": "x"}, "b"),
        ({"sequence": "c", "name": "x"}, "c"),
        ({"id": 1, "body": "d"}, "d"),
    ],
)
def test_the_text_column_is_detected(row, expected):
    assert read("a.jsonl", json.dumps(row))[0] == [expected]


def test_an_ambiguous_text_column_names_the_setting():
    row = json.dumps({"title": "a", "body": "b", "meta": {"note": "c"}})
    with pytest.raises(RecipeError, match=r"ambiguous.*title, body.*`field`"):
        read("a.jsonl", row)
    assert read("a.jsonl", row, field="meta.note")[0] == ["c"]


def test_folders_and_globs_give_data_files_in_order(tmp_path):
    folder = tmp_path / "set [1]"
    for name in ("b.jsonl", "a/c.csv.gz", "README.txt", ".hidden.jsonl", "picture.png"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()

    def find(location):
        return find_files(location, PathSource(path=location))

    root, names, (warning,) = find(str(folder))
    assert (root, names) == (folder, ["a/c.csv.gz", "b.jsonl"])
    assert "2 file(s)" in warning and "README.txt" in warning
    assert find(f"{folder}/**/*.gz").names == ["a/c.csv.gz"]
    with pytest.raises(RecipeError, match="matches no"):
        find(f"{folder}/*.parquet")


def test_a_table_whose_name_is_not_utf8_is_read():
    assert read("j\udce4rvi.parquet", as_table(TEXTS)) == (TEXTS, {})


@pytest.mark.parametrize("top", ["Export of May, 2026\n\nid,text\n1,a", "My phrases\n\ntext\na"])
def test_a_title_of_the_tables_width_is_passed_over_only_for_the_field(top):
    with pytest.raises(DataError, match=r"title.*`field`"):
        read("a.csv", top)
    assert read("a.csv", top, "text", header_hint="text") == (["a"], {})
