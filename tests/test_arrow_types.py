"""Tables of every Arrow type and Parquet encoding: kept values stay, and dropped ones go."""

import datetime
import decimal
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import Project, read_jsonl, sample_file
from tokenkiln import DataError
from tokenkiln.store.files import files_under

ROWS = 6
TEXTS = [pa.string(), pa.large_string(), pa.string_view()]
BYTES = [pa.binary(), pa.large_binary(), pa.binary_view()]
OTHERS = {
    pa.int8(): int,
    pa.uint64(): lambda n: 2**63 + n,
    pa.float32(): float,
    pa.bool_(): bool,
    pa.date32(): lambda n: datetime.date(2020, 1, n + 1),
    pa.timestamp("us"): lambda n: datetime.datetime(2020, 1, n + 1),
    pa.decimal128(5, 2): decimal.Decimal,
}
CATEGORIES = [pa.dictionary(pa.int8(), pa.string(), ordered) for ordered in (False, True)]
LISTS = [pa.list_, pa.large_list, pa.list_view, lambda inner: pa.list_(inner, 2)]
HOLDERS = [*LISTS, lambda own: pa.struct({"a": own}), lambda own: pa.map_(pa.string(), own)]
TYPES = st.recursive(
    st.sampled_from([*TEXTS, *BYTES, *CATEGORIES, *CATEGORIES, *OTHERS]),
    lambda inner: st.builds(lambda hold, own: hold(own), st.sampled_from(HOLDERS), inner),
    max_leaves=3,
)


def value(kind, n):
    """Odd rows are dropped."""
    word = f"{'DROPPED' if n % 2 else 'kept'}, a value of row {n}"
    if pa.types.is_struct(kind):
        return {"a": value(kind[0].type, n)}
    if pa.types.is_map(kind):
        return [(word, value(kind.item_type, n))]
    if kind.num_fields:
        return [value(kind.value_type, n)] * 2
    return OTHERS[kind](n) if kind in OTHERS else word.encode() if kind in BYTES else word


def every_value(array):
    """With those that a dictionary or a child holds, and no row shows."""
    if isinstance(array, pa.DictionaryArray):
        return str(array.dictionary.to_pylist())
    if isinstance(array, pa.StructArray):
        return "".join(every_value(array.field(at)) for at in range(array.type.num_fields))
    return every_value(array.values) if array.type.num_fields else str(array.to_pylist())


@settings(max_examples=60)
@given(
    st.lists(TYPES, min_size=1, max_size=3),
    st.sampled_from(["ipc", "runs", None, "PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]),
)
def test_kept_values_are_equal_and_dropped_ones_are_in_no_file(tmp_path_factory, kinds, encoding):
    project = Project(tmp_path_factory.mktemp("types"), None)
    columns = {"n": range(ROWS), "text": [value(pa.string(), n) for n in range(ROWS)]}
    for at, kind in enumerate(kinds):
        may_be_null = "fixed" not in str(kind)  # which Parquet can't hold
        cells = [None if n == 4 and may_be_null else value(kind, n) for n in range(ROWS)]
        columns[f"c{at}"] = pa.array(cells, kind)
    if encoding == "runs":
        columns["text"] = pa.RunEndEncodedArray.from_arrays(range(1, ROWS + 1), columns["text"])
    table = pa.table(columns)
    if encoding in ("ipc", "runs") or any("view" in str(kind) for kind in kinds):
        with pa.ipc.new_stream(source := project.folder / "a.arrow", table.schema) as writer:
            writer.write_table(table)
    else:
        options = {"use_dictionary": False, "column_encoding": {"text": encoding}}
        source = project.folder / "a.parquet"
        pq.write_table(table, source, row_group_size=4, **options if encoding else {})
    project.curate(str(source), {"keep": {"n": [0, 2, 4]}}, formats=["parquet", "hf", "jsonl"])
    [stream] = project.out.glob("hf/train/*.arrow")
    for found in (
        pq.read_table(project.out / "train/data-00000.parquet"),
        pa.ipc.open_stream(stream).read_all(),
    ):
        assert found.to_pylist() == table.to_pylist()[::2]
        assert not any("DROPPED" in every_value(own) for c in found.columns for own in c.chunks)
    assert not any(b"DROPPED" in path.read_bytes() for path in files_under(project.out).values())


def test_a_fields_metadata_doesnt_list_the_dropped_categories(direct):
    field = pa.field("kind", pa.string(), metadata={"_PL_ENUM_VALUES2": "1;a7;DROPPED"})
    pq.write_table(pa.table([["a", "DROPPED"]], pa.schema([field])), direct.folder / "a.parquet")
    direct.curate("a.parquet", {"keep": {"kind": "a"}}, formats=["parquet"])
    assert not pq.read_schema(direct.out / "train/data-00000.parquet").field("kind").metadata


def test_text_that_is_typed_as_binary_is_read(direct, tiny_tokenizer):
    table = pa.table({"id": ["1", "2"], "text": ["järvi".encode(), b"\xff"], "raw": [b"a", b"b"]})
    pq.write_table(table, direct.folder / "a.parquet")
    settings = {"tokenizer": tiny_tokenizer, "formats": ["jsonl"], "max_bad_fraction": 0.5}
    assert direct.call(sources=["a.parquet"], **settings).records.dropped == {"bad_row": 1}
    assert read_jsonl(direct.out / "train/data-00000.jsonl") == [{"text": "järvi"}]


@pytest.mark.parametrize("years", [(9999, 1500), (2020, 1999)])
def test_sparks_timestamps_keep_their_year(direct, years):
    table = pa.table({"at": [datetime.datetime(year, 1, 2) for year in years]})
    pq.write_table(table, direct.folder / "a.parquet", use_deprecated_int96_timestamps=True)
    assert [int(row["at"][:4]) for row in direct.curate("a.parquet")] == list(years)


@pytest.mark.parametrize(
    "name", ["repeated_no_annotation", "delta_byte_array", "delta_length_byte_array"]
)
def test_whatever_pyarrow_reads_is_read(direct, name):
    path = shutil.copy(sample_file(f"parquet/{name}.parquet"), direct.folder)
    assert direct.curate(str(path)) == pq.read_table(path).to_pylist()


def test_a_table_of_too_many_columns_is_refused(direct):
    with pytest.raises(DataError, match="4,096 different keys"):
        direct.curate([{f"k{n}": n} for n in range(4200)], formats=["parquet"])


@pytest.mark.parametrize(
    ("column", "kept"),
    [
        (
            pa.UnionArray.from_sparse(
                pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["DROPPED"] * 2)]
            ),
            1,
        ),
        (pa.DictionaryArray.from_arrays([0, 1], pa.array([["a"], ["DROPPED"]])), ["a"]),
        (pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval()), str(pa.MonthDayNano((1, 2, 3)))),
        (pa.array([[{}], []], pa.list_(pa.struct([]))), [{}]),
    ],
    ids=["union", "dictionary of lists", "interval", "empty struct"],
)
def test_a_type_that_parquet_lacks_is_written_as_json(direct, column, kept):
    table = pa.table({"n": [0, 1], "c": column})
    with pa.ipc.new_stream(direct.folder / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    direct.curate("a.arrow", {"keep": {"n": 0}}, formats=["parquet", "hf"])
    [cell] = pq.read_table(direct.out / "train/data-00000.parquet")["c"].to_pylist()
    assert json.loads(cell) == kept
    assert not any(b"DROPPED" in path.read_bytes() for path in files_under(direct.out).values())


def test_required_fields_under_a_null_struct_reach_every_format(direct):
    kind = pa.struct([pa.field("phone", pa.list_(pa.field("phone", pa.int64(), False)), False)])
    table = pa.table({"n": [0, 1, 2], "c": pa.array([None, {"phone": [1]}, {"phone": []}], kind)})
    pq.write_table(table, direct.folder / "a.parquet", use_compliant_nested_type=False)
    found = direct.curate("a.parquet", {"keep": {"n": [0, 1]}}, formats=["parquet", "hf", "jsonl"])
    assert found == table.to_pylist()[:2]
