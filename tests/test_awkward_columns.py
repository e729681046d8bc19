"""Steps on columns of unusual types and names, and on sources whose columns differ."""

import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.chat_support import chat
from tests.support import write_jsonl
from tests.test_steps import curate, written
from tokenkiln import RecipeError
from tokenkiln.comparison.match import compare_outputs
from tokenkiln.output.dataset import open_dataset
from tokenkiln.records.columns import to_column, to_values

FUNCTIONS = """
from tokenkiln.steps import annotate, expand, keep, rewrite

@rewrite
def loud(row): return row.get("text", "").upper()

@rewrite
def in_place(row):
    row["text"] = row["text"] + "!"
    del row["author"]
    return row

@annotate
def marked(row):
    row["seen"] = True
    return row

@keep(reads=["text"])
def is_fine(row): return "bad" not in row["text"].lower()

@expand
def words(row):
    for word in row["text"].split():
        yield {**row, "text": word}
"""


def uses(direct, *names):
    (direct.folder / "mine.py").write_text(FUNCTIONS)
    return [{"use": f"mine.py:{name}"} for name in names]


def table_of(direct, sources, steps=()):
    direct.call(flow="curate", sources=sources, steps=steps)
    return pq.read_table(direct.out / "train" / "data-00000.parquet")


@pytest.mark.parametrize("first", [[], [{"chunk": 100}]])
def test_a_changed_column_keeps_its_type(direct, first):
    def table(address):
        return pa.table(
            {
                "text": ["one", "two"],
                "meta": [{"day": date(2020, 1, 2), "by": address, "raw": b"\xff"}, None],
                "tags": pa.array([[("to", address)], []], pa.map_(pa.string(), pa.string())),
                "score": pa.array([0.1, float("nan")], pa.float32()),
            }
        )

    pq.write_table(table("a@example.org"), direct.folder / "a.parquet")
    found = table_of(direct, ["a.parquet"], [*first, "redact", *uses(direct, "marked")])
    wanted = table("<EMAIL>")
    assert [found[name].type for name in wanted.column_names] == wanted.schema.types
    assert repr(found.select(wanted.column_names).to_pylist()) == repr(wanted.to_pylist())


@pytest.mark.parametrize(
    ("column", "value", "wanted"),
    [
        (pa.array([7]), "007", [7, "007"]),
        (pa.array([2**60 + 1]), 0.5, [2**60 + 1, 0.5]),
        (pa.array([0.5]), 2**60 + 1, [0.5, 2**60 + 1]),
        (pa.array([2**64 - 1], pa.uint64()), -1, [2**64 - 1, -1]),
        (pa.array([date(2020, 1, 2)]), "soon", ["2020-01-02", "soon"]),
        (pa.array(["a"]).dictionary_encode(), "b", ["a", "b"]),
        (pa.array([1], pa.int8()), 1000, [1, 1000]),
        (pa.array([{"a": 1}]), {"a": "x"}, [{"a": 1}, {"a": "x"}]),
        (pa.array([{"b": 1}]), {"a": 2}, [{"b": 1, "a": None}, {"b": None, "a": 2}]),
    ],
)
def test_sources_whose_types_differ_fit_one_table(direct, column, value, wanted):
    pq.write_table(pa.table({"own": column}), direct.folder / "a.parquet")
    write_jsonl(direct.folder / "b.jsonl", [{"own": value}])
    assert to_values(table_of(direct, ["a.parquet", "b.jsonl"])["own"].combine_chunks()) == wanted


def test_mixed_values_lose_nothing():
    moments = [date(2020, 1, 1), datetime(2020, 1, 2, 3, 4)]
    assert to_values(to_column(moments)) == ["2020-01-01", "2020-01-02T03:04:00"]
    assert to_values(to_column([Decimal("1.5"), "none"])) == ["1.5", "none"]
    assert to_values(to_column([0, float("inf")])) == [0, float("inf")]


def test_text_is_the_rows_text_in_any_column(direct):
    rows = [{"content": "a b", "author": "Ann"}, {"content": "bad", "author": "Bo"}]
    curate(direct, rows, uses(direct, "is_fine", "loud", "in_place", "words"))
    assert written(direct) == [{"content": word, "author": None} for word in ("A", "B!")]
    curate(direct, [chat("Hi", "Bad"), chat("Hi", "Good")], uses(direct, "is_fine"))
    assert written(direct) == [chat("Hi", "Good")]


def test_a_text_that_is_json_keeps_its_layout(direct):
    text = '{\n  "to": "\\u0061@example.org",\n  "n": 1.50, "by": {"a@b.org": 1, "c@d.org": 2}\n}'
    curate(direct, [text], ["redact"])
    found = written(direct)[0]["text"]
    assert found.startswith('{\n  "to": "<EMAIL>",\n  "n": 1.50, ')
    assert json.loads(found)["by"] == {"<EMAIL>": 1, "<EMAIL> 2": 2}


def test_replace_needs_no_text_column(direct):
    rows = [{"title": "Heron", "body": "A Heron", "meta": {"tags": ["Heron"]}}]
    curate(direct, rows, [{"replace": {"Heron": "X"}}])
    assert written(direct) == [{"title": "X", "body": "A X", "meta": {"tags": ["X"]}}]


@pytest.mark.parametrize(
    ("step", "advice"),
    [({"dedup": {"threshold": 0.7}}, "method: near"), ({"language": "en"}, "add `keep`")],
)
def test_an_option_that_would_do_nothing_is_refused(direct, step, advice):
    with pytest.raises(RecipeError, match=advice):
        curate(direct, ["a"], [step])


def test_only_the_full_report_tells_a_conditions_values(direct):
    rows = [{"text": "a", "author": "Ann"}, {"text": "b", "author": "Heron"}]
    summary = curate(direct, rows, [{"keep": {"author": {"not": ["Heron", "Crane"]}}}])
    with open(summary.report, encoding="utf-8") as full:
        assert "must be other than Heron or Crane" in full.read()
    assert "Crane" not in (direct.out / "report.html").read_text("utf-8")


def test_diff_compares_values_and_pairs_a_documents_chunks(direct):
    rows = [{"id": 2**70 + n, "share": n / 2, "text": "a kiln. kiln"} for n in range(3)]
    curate(direct, rows, [{"chunk": 8}], output="a", formats=["jsonl"])
    steps = [{"chunk": 8}, {"regex": {"pattern": "kiln", "replacement": "oven"}}]
    curate(direct, rows, steps[:1], output="b", formats=["parquet"])
    curate(direct, rows, steps, output="c", formats=["parquet"])
    a, b, c = (open_dataset(str(direct.folder / name)) for name in "abc")
    assert (compare_outputs(a, b, None, 0).same, compare_outputs(a, c, None, 0).changed) == (6, 6)


def test_a_csvs_numbers_get_a_histogram_as_keep_reads_them(direct):
    (direct.folder / "a.csv").write_text("text;score\na;0,5\nb;1,5\nc;2,5\n")
    summary = direct.call(flow="curate", sources=["a.csv"], steps=[{"keep": {"score": {"min": 1}}}])
    assert "From 0.5 to 2.5" in Path(summary.report).read_text("utf-8")
