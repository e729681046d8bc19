"""The step `keep`: a value means what its cell's type needs."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import read_jsonl
from tests.test_steps import curate, written
from tokenkiln import DataError, RecipeError

DAY = datetime.date(2020, 3, 4)
NAN = float("nan")


@pytest.mark.parametrize(
    ("condition", "kept", "dropped"),
    [
        ("no", ["no", False, "FALSE", 0], ["NO", "nn", True, None, ""]),
        ("true", [True, "True", "yes", "1", 1], [False, "no", 2]),
        (["fi", "3"], ["fi", 3, 3.0, "3.0", ["x", "fi"]], ["FI", "003", [], ["sv"]]),
        ("007", ["007"], ["7", "7.0"]),
        (str(2**70 + 1), [2**70 + 1], [2**70, float(2**70)]),
        ({"min": str(2**53 + 1)}, [2**53 + 1], [2**53]),
        ({"min": "0.1", "max": "0.3"}, [0.1, 0.3], [0.09, NAN, None]),
        ({"min": "9", "max": "1e4"}, ["10", " 9 ", "9,5", "1,234.5", "1 000", 12], ["8", "", "NA"]),
        ({"not": {"min": "3"}}, [2, "2", None, NAN, ""], [3]),
        ({"not": ["spam"]}, ["ham", "", [], ["a"], None], ["spam", ["a", "spam"]]),
        ({"matches": r"^\w+ä\b", "not": "pää"}, ["hyvä on"], ["pää", "äiti", 5]),
        (
            {"min": "2020-03-04", "max": "2020-03-04"},
            ["2020-03-04T23:59:00Z", "4.3.2020", "March 4, 2020", "2020/03/04", "2020年3月4日"],
            ["2020-03-05", "3.4.2020", "2020-03-04T23:30:00-02:00", "1/2/2020", "25/12/2020", ""],
        ),
        ("2020-03-04", ["2020-03-04", "4 Mar 2020 10:00"], ["2020-03-05", "soon"]),
    ],
)
def test_a_condition_keeps_what_it_means(direct, condition, kept, dropped):
    rows = [{"m": {"v": value}, "n": n} for n, value in enumerate(kept + dropped)]
    summary = curate(direct, rows, [{"keep": {"m.v": condition}}])
    assert [row["n"] for row in written(direct)] == list(range(len(kept)))
    assert summary.records.dropped == {"m.v": len(dropped)}


@pytest.mark.parametrize(
    ("column", "condition"),
    [
        (pa.array([0.65, 0.6], pa.float32()), {"min": "0.65"}),
        (pa.array([0.65, 0.6], pa.float32()), "0.65"),
        (pa.array([1, None], pa.int8()), {"max": "1000"}),
        (pa.array([DAY, DAY.replace(day=5)]), {"max": "2020-03-04"}),
        (pa.array([datetime.datetime(2020, 3, 4, 9), None], pa.timestamp("ns", "UTC")), str(DAY)),
        (pa.array([Decimal("1.10"), Decimal("1.11")]), "1.1"),
        (pa.array(["a", "b"]).dictionary_encode(), "a"),
    ],
)
def test_a_tables_own_types_are_compared(direct, column, condition):
    pq.write_table(pa.table({"v": column, "n": [0, 1]}), direct.folder / "a.parquet")
    curate(direct, [], [{"keep": {"v": condition}}], sources=["a.parquet"])
    assert [row["n"] for row in written(direct)] == [0]


def test_a_csv_is_judged_by_its_numbers_and_written_as_it_was(project):
    lines = ["id,label,language,score", "01,False,no,10", "02,True,no,10", "03,False,no,9"]
    (project.folder / "a.csv").write_text("\n".join([*lines, "04,False,no,"]))
    (recipe := project.folder / "recipe.yaml").write_text(
        "flow: curate\nsources: [a.csv]\noutput: out\nformats: [jsonl]\n"
        "steps:\n  - keep: {language: no, label: no, score: {min: 9.5}}\n"
    )
    assert project.run(recipe)["records"]["dropped"] == {"label": 1, "score": 2}
    assert [row["id"] for row in read_jsonl(project.out / "train/data-00000.jsonl")] == ["01"]


@pytest.mark.parametrize(
    ("condition", "cell", "problem"),
    [
        ({"min": "5"}, "many", "'many' is not a number"),
        ({"min": "5"}, "1,234", "two ways"),
        ({"min": "2020-02-01"}, "1/2/2020", "two ways"),
        ({"min": "2020-02-01"}, "March 2020", "is not a date"),
        ("a", {"b": 1}, "an object"),
    ],
)
def test_a_cell_that_cannot_be_compared_is_named_unless_its_row_is_gone(
    direct, condition, cell, problem
):
    rows = [{"k": 0, "v": cell}, {"k": 1, "v": None}, {"k": 1, "v": cell}]
    with pytest.raises(DataError, match=f"a.jsonl, line 3: in the column 'v'.*{problem}"):
        curate(direct, rows, [{"keep": {"k": 1, "v": condition}}])


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ({"min": "many"}, "Write a number"),
        ({"min": "5", "max": "1"}, "Swap them"),
        ({"min": "5", "max": "2020-01-01"}, "both numbers"),
        ({"minimum": "5"}, "unknown key"),
        ({"not": {"matches": "("}}, "not a regular expression"),
        (None, "null is no condition"),
        ([], "one plain value"),
    ],
)
def test_a_wrong_condition_is_refused_before_any_source_is_read(direct, condition, problem):
    with pytest.raises(RecipeError, match=problem):
        curate(direct, [], [{"keep": {"v": condition}}], sources=["absent.jsonl"])
