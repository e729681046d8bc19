"""`tokenkiln.run` and its kin, on tables in memory, from a script and from a notebook."""

import gc
import re
import subprocess
import sys
from unittest.mock import patch

import pandas as pd
import pyarrow as pa
import pytest

import tokenkiln
from tests.chat_support import chat
from tests.support import ROOT, read_jsonl, without_server, write_jsonl
from tokenkiln import RecipeError
from tokenkiln.flows import CurateRecipe

ROWS = [{"id": 1, "text": "one"}, {"id": 2, "text": "two"}, {"id": 3, "text": "one"}]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_server():
        yield lambda recipe, **options: tokenkiln.run(recipe, workspace="workspace", **options)


def curate(*sources, **values):
    recipe = {"flow": "curate", "sources": list(sources), "formats": ["jsonl"], "output": "out"}
    return recipe | values


def written(folder):
    return read_jsonl(folder / "train" / "data-00000.jsonl")


def tables():
    import datasets
    import polars

    hidden = [{"id": 0, "text": "left out"}, *ROWS]
    yield from (
        ROWS,
        tuple(ROWS),
        iter(ROWS),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).set_index("id"),
    )
    yield pd.DataFrame(hidden, dtype=object).iloc[1:]
    yield from (polars.DataFrame(ROWS), polars.LazyFrame(ROWS), pa.Table.from_pylist(hidden)[1:])
    yield datasets.Dataset.from_list(hidden[::-1]).select([2, 1, 0])
    yield datasets.Dataset.from_list(ROWS).to_iterable_dataset()


def test_every_kind_of_table_gives_its_rows(run, tmp_path):
    for table in tables():
        run(curate(table, steps=["dedup"]), quiet=True)
        assert written(tmp_path / "out") == ROWS[:2], type(table)


def test_a_table_is_cached_by_its_content(run):
    def built(frame):
        summary = run(curate(frame, steps=["dedup"]), quiet=True)
        return sum(stage.built for stage in summary.stages.values()), summary.changes

    frame = pd.DataFrame(ROWS)
    assert built(frame)[0]
    assert built(frame.copy()) == (0, None)
    frame.loc[2, "text"] = "three"
    assert built(frame)[1].lines() == ["changed: table-0", "records: 2 -> 3"]


def test_a_tables_rows_are_placed_by_its_number_and_theirs(run, tmp_path):
    second = {"table": pd.DataFrame({"body": ["four", None]}), "field": "body"}
    run(curate(ROWS, second, steps=["dedup"], dropped_output="dropped", max_bad_fraction=1))
    dropped = read_jsonl(tmp_path / "dropped" / "dropped-00000.jsonl")
    assert sorted((row["file"], row["line"]) for row in dropped) == [("table-0", 3), ("table-1", 2)]


def test_a_frames_nested_and_mixed_values_stay_as_they_are(run, tmp_path):
    rows = [
        {"text": "a", "arguments": {"city": "Oulu"}, "mixed": 1, "tags": ["x"]},
        {"text": "b", "arguments": {"days": 2}, "mixed": "1", "tags": None},
    ]
    run(curate() | {"sources": pd.DataFrame(rows)})
    assert written(tmp_path / "out") == rows


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (["a.jsonl"], "row 1 is a str, not a dict"),
        ([{"text": "a"}, {"text": object()}], "row 2 can't be stored"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "two columns are named 'text'"),
        (pd.DataFrame({"text": ["a"], "thing": [object()]}), "the column 'thing' can't be stored"),
        ([], "no rows"),
        ({"text": ["a"]}, "give a DataFrame of them"),
        ({"table": "a.jsonl"}, "For a file, write `path`"),
    ],
)
def test_what_is_no_table_is_refused_with_its_place(run, table, message):
    with pytest.raises(RecipeError, match=f"^sources.0.*{message}"):
        run(curate(table))


def test_polars_objects_are_not_read_as_their_addresses(run):
    import polars

    with pytest.raises(RecipeError, match="the column 'thing' holds Python objects"):
        run(curate(polars.DataFrame({"text": ["a"], "thing": [object()]})))


def test_a_frames_labels_bins_periods_and_sets_keep_their_meaning(run, tmp_path):
    frame = pd.DataFrame({"text": ["a", "b"], "tags": [{10, 8, 9}, set()]}, ["doc-1", "doc-2"])
    frame["bin"], frame["month"] = (
        pd.cut([1, 9], [0, 5]),
        pd.PeriodIndex(["2024-01", None], freq="M"),
    )
    run(curate(frame, [{"text": "c", "tags": {10, 8, 9}}]))
    assert written(tmp_path / "out") == [
        {"index": "doc-1", "text": "a", "tags": [8, 9, 10], "bin": "(0, 5]", "month": "2024-01"},
        {"index": "doc-2", "text": "b", "tags": [], "bin": None, "month": None},
        {"text": "c", "tags": [8, 9, 10]},
    ]


def test_a_tables_copy_goes_with_its_recipe():
    recipe = CurateRecipe(sources=[ROWS], output="out")
    path = recipe.sources[0].table.file.path
    assert path.exists()
    assert "one" not in str(recipe.described()["sources"]).replace("None", "")
    del recipe
    gc.collect()
    assert not path.exists()


def test_run_takes_a_file_a_recipe_and_a_pipeline(run, tmp_path, capsys):
    write_jsonl(tmp_path / "sub" / "a.jsonl", ROWS)
    (tmp_path / "sub" / "r.yaml").write_text("{flow: curate, sources: [a.jsonl], output: out}")
    assert run("sub/r.yaml").output == str(tmp_path / "sub" / "out")
    assert "Wrote" in capsys.readouterr().err
    assert run(CurateRecipe(sources=[ROWS], output="one"), quiet=True).records.kept == 3
    assert capsys.readouterr().err == ""
    members = [curate("out", steps=["dedup"], output="last"), curate(pd.DataFrame(ROWS))]
    for pipeline in (members, {"flow": "pipeline", "recipes": members}):
        assert list(run(pipeline).parts) == ["out", "last"]
    assert written(tmp_path / "last") == ROWS[:2]


def test_plan_try_and_diff_are_functions(run, tmp_path):
    recipe = curate(ROWS, steps=["dedup"])
    trial = tokenkiln.try_recipe(recipe, rows=3, workspace="workspace")
    assert (trial.records.kept, (tmp_path / "out").exists()) == (2, False)
    run(recipe)
    planned = tokenkiln.plan(recipe, workspace="workspace")
    assert {stage.built for stage in planned.stages.values()} == {0}
    run(curate([*ROWS[:2], {"id": 4, "text": "four"}], output="next"))
    for _ in range(2):  # no module that it imports takes its name
        comparison = tokenkiln.diff("out", tokenkiln.open("next"))
        assert (comparison.came, comparison.went, comparison.same) == (1, 0, 2)


def test_the_package_imports_neither_prefect_nor_pandas_until_they_are_needed():
    code = "from tokenkiln import *; import sys; print({'prefect', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_notebook_shows_one_bar_and_then_a_table(project):
    import nbclient
    import nbformat

    first = """
import pandas as pd, tokenkiln
from tokenkiln.steps import rewrite

@rewrite
def shout(row):
    return row["text"].upper()

frame = pd.DataFrame({"text": ["one", "two", "one"]})
recipe = {"flow": "curate", "sources": [frame], "steps": [shout, "dedup"], "output": "<b>out"}
tokenkiln.run(recipe, workspace="workspace", workers=1)
"""
    again = "summary = tokenkiln.run(recipe, workspace='workspace', workers=1)"
    rows = "list(tokenkiln.open('<b>out')['train'].to_pandas().text)"
    cells = [first, again, "summary", rows, "tokenkiln.plan(recipe, workspace='workspace')"]
    cells.append("tokenkiln.diff('<b>out', '<b>out')")
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = nbclient.NotebookClient(book, resources={"metadata": {"path": project.folder}})
    with patch.object(client, "process_message", wraps=client.process_message) as messages:
        client.execute()
    sent = [call.args[0]["content"] for call in messages.call_args_list]
    bars = [each for each in sent if "<progress" in each.get("data", {}).get("text/html", "")]
    assert len(bars) > len({bar["transient"]["display_id"] for bar in bars}) == 2
    (built,), (cached,), (shown,), (texts,), planned, compared = (c.outputs for c in book.cells)
    page = built.data["text/html"]
    assert "<td>shout</td><td>3</td><td>3</td><td>3</td>" in page and "&lt;b&gt;out" in page
    assert "jobs: 0 built" in cached.data["text/html"] and "<table>" in shown.data["text/html"]
    assert texts.data["text/plain"] == "['ONE', 'TWO']"
    assert "is up to date" in planned[0].text
    assert "2 same" in "".join(output.text for output in compared)


def test_the_manuals_page_runs(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENKILN_HOME", str(tmp_path))
    page, names = (ROOT / "docs/reference/python.md").read_text(), {"__name__": "__main__"}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), names)
    assert (names["trial"].records.kept, names["comparison"].same) == (2, 1)


def test_a_table_serves_wherever_a_source_does(run, tiny_tokenizer):
    chats = pd.DataFrame([chat("Is the kiln hot?", "Yes."), chat("Is the clay dry?", "No.")])
    question = "Which of these glazes melts at the lowest heat in a wood kiln?"
    recipe = {"flow": "curriculum", "sources": [[{"text": question}, *ROWS]], "output": "out"}
    recipe |= {"conversations": [chats], "decontaminate": [pd.DataFrame({"text": [question]})]}
    summary = run(recipe | {"tokenizer": tiny_tokenizer, "chat_template": "chatml"})
    assert {name: split["records"] for name, split in summary.splits.items()} == {
        "pretrain/train": 3,
        "sft/train": 2,
    }
    frame = tokenkiln.open("out")["sft/train"].to_pandas()
    assert list(frame) == ["input_ids", "assistant_masks"]
