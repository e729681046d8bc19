"""Several recipes as one run."""

import json
import os
import re
import shutil
import signal
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support import (
    ROOT,
    Project,
    data_files,
    documents,
    wait_for,
    without_server,
    write_jsonl,
)
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.base.validation import validate
from tokenkiln.cli.recipe_options import load_flow
from tokenkiln.flows import CurateRecipe, PipelineRecipe, RunOptions, pipeline
from tokenkiln.recipes.pipeline import in_order
from tokenkiln.store.locks import locked
from tokenkiln.tasks.plan.pipeline import plan_pipeline

TEXT = [  # listed against the order in which they must run
    {"flow": "pretrain", "sources": ["out/clean"], "tokenizer": "out/words", "output": "out/ids"},
    {"flow": "train-tokenizer", "sources": ["out/clean"], "vocab_size": 300, "output": "out/words"},
    {"flow": "curate", "sources": ["data"], "steps": ["dedup"], "output": "out/clean"},
]


def curating(source, output, **more):
    return {"flow": "curate", "sources": [source], "output": output} | more


def written(folder, recipes):
    (path := folder / "pipeline.yaml").write_text(
        json.dumps({"flow": "pipeline", "recipes": recipes})
    )
    return path


def loaded(folder, recipes):
    return load_flow(path := written(folder, recipes), read_recipe(path))[1]


def run(project, recipe):
    with nullcontext() if project.server else without_server():
        return pipeline(recipe, RunOptions(workspace=project.workspace, workers=1))


@pytest.mark.parametrize(
    ("reader", "reads_it"),
    [
        (curating("out/a", "b"), True),
        (curating("./x/../out/a/train/*.parquet", "b"), True),
        (curating("out", "b"), True),
        (curating("out/*/train", "b"), True),
        (curating("**/*.parquet", "b"), True),
        (curating("data", "b", steps=[{"decontaminate": {"sources": ["out/a"]}}]), True),
        (curating("data", "b") | {"flow": "pretrain", "tokenizer": "out/a"}, True),
        (
            curating("data", "b")
            | {"flow": "translate", "model": "out/a", "target_language": "sk"},
            True,
        ),
        (curating("out/ab", "b"), False),
        (curating("*.jsonl", "b"), False),
        (curating("data", "b", replace={"out/a": "out/a"}, keep_columns=["out/a"]), False),
    ],
)
def test_a_recipe_runs_after_the_one_whose_output_it_reads(tmp_path, reader, reads_it):
    members = loaded(tmp_path, [reader, curating("data", "out/a")]).recipes
    assert list(in_order(members)) == ([1, 0] if reads_it else [0, 1])


def test_outputs_in_a_bucket_and_recipes_from_python_are_ordered_too():
    steps = [("s3://bucket/a/", "b"), ("b", "c"), ("data", "s3://bucket/a")]
    recipes = [CurateRecipe(sources=[source], output=output) for source, output in steps]
    assert list(in_order(PipelineRecipe(recipes=recipes).recipes)) == [2, 0, 1]


@pytest.mark.parametrize(
    ("recipes", "message"),
    [
        (["a.yaml", curating("a", "b"), curating("b", "c")], r"circle.*a\.yaml.*\.1.*\.2.*a\.yaml"),
        (["pipeline.yaml"], "pipeline.yaml is listed twice, or in a circle"),
        ([curating("x", "a"), curating("y", "a/b")], r"recipes\.1 .* writes into the output of"),
        ([curating("x", "a", limt=1)], r"recipes: recipes\.0: .*Did you mean 'limit'"),
        ([{"sources": ["x"]}], "`flow` is missing"),
        (["absent.yaml"], "Can't read the recipe .*absent.yaml"),
        ([["a.yaml"]], "must be a recipe's file"),
    ],
)
def test_a_wrong_pipeline_is_refused_by_name(direct, recipes, message):
    direct.recipe("a.yaml", **curating("c", "a"))
    with pytest.raises(RecipeError, match=message):
        loaded(direct.folder, recipes)


def test_a_files_paths_start_at_its_folder_and_survive_a_deployment(direct):
    (inner := direct.folder / "inner").mkdir()
    Project(inner, None).recipe("ids.yaml", **TEXT[0], run={"workers": 3})
    written(inner, ["ids.yaml", TEXT[1]])
    recipe = loaded(direct.folder, ["inner/pipeline.yaml"])
    stored = validate(PipelineRecipe, json.loads(recipe.model_dump_json()))
    for first in (recipe.recipes[0], stored.recipes[0]):
        assert first.recipe.tokenizer.path == str(inner / "out/words")
        assert first.recipe.folder == inner
        assert first.options(RunOptions(workspace="w")) == RunOptions(workspace="w", workers=3)


def test_a_failed_part_stops_only_what_reads_it_and_running_again_resumes(project):
    write_jsonl(project.folder / "good.jsonl", documents(5))
    (project.folder / "bad.jsonl").write_text("{broken\n")
    parts = [curating("bad.jsonl", "a"), curating("a", "b"), curating("good.jsonl", "c")]
    recipe = loaded(project.folder, parts)
    process = project.start(written(project.folder, parts))  # the command's parts share workers
    assert re.search(r"(?s)\.0 .* failed: .*line 1.*\.1 .* was not run", process.communicate()[1])
    assert process.returncode == 1
    assert [(project.folder / name).exists() for name in "abc"] == [False, False, True]

    write_jsonl(project.folder / "bad.jsonl", documents(3, seed=1))
    plans = plan_pipeline(recipe, RunOptions(workspace=project.workspace)).parts
    assert [plan.stages["publish"].built for plan in plans.values()] == [None, None, 0]
    assert "after a" in plans["b"].forecasts[0]
    summary = run(project, recipe)
    assert [part.stages["publish"].built for part in summary.parts.values()] == [1, 1, 0]
    assert summary.records.kept == 3 + 3 + 5


@pytest.mark.slow
def test_a_killed_pipeline_resumes_to_the_same_bytes(project):
    reference = Project(project.folder / "reference", server=None)
    for each in (project, reference):
        write_jsonl(each.folder / "data" / "a.jsonl", documents(200) * 2)
    run(reference, loaded(reference.folder, TEXT))
    recipe = written(project.folder, TEXT)
    with locked(project.workspace / "locks" / reference.entries("sort")[0].name):
        process = project.start(recipe)
        wait_for(lambda: project.entries("tokenize") or process.poll() is not None)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    parts = project.run(recipe)["parts"]
    built = {
        name: {s for s, n in own["stages"].items() if n["built"]} for name, own in parts.items()
    }
    assert list(built) == ["clean", "words", "ids"]
    assert built["clean"] == built["words"] == set()
    assert "sort" in built["ids"] and "tokenize" not in built["ids"]
    for name in parts:
        assert data_files(project.out / name) == data_files(reference.out / name)

    def runs(**chosen):
        return project.api("/flow_runs/filter", flow_runs=chosen, sort="START_TIME_DESC")

    whole = runs(name={"any_": ["pipeline ids"]})[0]
    assert len(runs(parent_flow_run_id={"any_": [whole["id"]]})) == 3
    lines = project.api("/logs/filter", logs={"flow_run_id": {"any_": [whole["id"]]}})
    assert any(line["message"].startswith("tokenize: finished") for line in lines)


@pytest.mark.parametrize("name", ["text", "german-chat"])
def test_the_examples_run_offline(direct, name, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.copytree(ROOT / "examples", direct.folder / "e", ignore=shutil.ignore_patterns("out"))
    path = direct.folder / "e" / "pipelines" / f"{name}.yaml"
    parts = run(direct, load_flow(path, read_recipe(path))[1]).parts
    assert len(parts) == 3 and all(part.records.kept for part in parts.values())
    if name == "german-chat":
        (written,) = Path(parts["pairs"].output).glob("train/*.jsonl")
        assert "Warum ist mein Topf gerissen?" in written.read_text()
