"""`tokenkiln plan`, `tokenkiln cache`, and the keys of a recipe file that say how it runs."""

import json
import math
import os
import time
from pathlib import Path

import pytest

from tests.service_kit import Job
from tests.support import ROOT, command, documents, train_tokenizer, without_server, write_jsonl
from tokenkiln.base.credentials import granting
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.recipe_options import load_flow, load_options, load_schedule
from tokenkiln.output.versions import clear_drafts
from tokenkiln.recipes.common import RunOptions
from tokenkiln.service.deployments import recipe_deployment
from tokenkiln.store.files import files_under
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.workspace import Workspace
from tokenkiln.tasks.engine.workers import worker_pool
from tokenkiln.tasks.plan.recipe import plan_run

DAY = 86400


@pytest.fixture
def job(direct, tiny_tokenizer):
    made = Job(direct.folder, tiny_tokenizer)
    direct.call(**made.recipe)
    return made


def plan(direct, **values):
    path = direct.recipe(**values)
    with without_server():
        return plan_run(*load_flow(path, read_recipe(path)), RunOptions(workspace=direct.workspace))


def test_a_plan_says_when_there_is_nothing_to_do(direct, job):
    planned = command("plan", direct.recipe(**job.recipe), "--workspace", direct.workspace)
    assert f"Nothing to do: {job.out} is up to date." in planned.stdout


def test_a_plan_foretells_the_run_and_changes_nothing(direct, job):
    write_jsonl(job.folder / "data" / "b.jsonl", documents(5, seed=1))
    before = files_under(direct.workspace / "cache"), files_under(job.out)
    planned = plan(direct, **job.recipe)
    assert (files_under(direct.workspace / "cache"), files_under(job.out)) == before
    assert planned.stages["tokenize"].why == ["new or changed documents (b.jsonl #0)"]
    assert planned.stages["shuffle"].built is None
    ran = direct.call(**job.recipe).stages
    for name in ("tokenizer", "load", "tokenize"):
        assert planned.stages[name].model_dump(exclude={"why"}) == ran[name].model_dump()
    (job.folder / "data" / "a.jsonl").unlink()
    assert plan(direct, **job.recipe).changes.lines() == ["removed: a.jsonl"]


def test_a_plan_names_the_setting_that_causes_a_rebuild(direct, job):
    planned = plan(direct, **job.recipe, seed=7)
    assert (planned.stages["tokenize"].built, planned.stages["sort"].built) == (0, 1)
    assert planned.changes.lines() == ["seed: 42 -> 7"]


def test_a_plan_sees_a_changed_tokenizer_and_a_damaged_entry(direct, job, tmp_path):
    (other := tmp_path / "other").mkdir()
    path = train_tokenizer(other) / "tokenizer.json"
    definition = json.loads(path.read_text())
    definition["model"]["merges"].pop()
    path.write_text(json.dumps(definition))
    row = plan(direct, **job.recipe | {"tokenizer": other}).stages["tokenize"]
    assert (row.built, row.why[0].startswith("new or changed encoder")) == (job.shards, True)
    (direct.entries("sort")[0] / ".entry.json").write_text("")
    assert plan(direct, **job.recipe).stages["sort"].why == ["damaged in the cache (run 0)"]


@pytest.mark.parametrize("name", ["sft", "preference", "prompts", "curriculum"])
def test_other_flows_are_planned_too(direct, name):
    path = ROOT / "examples" / f"{name}.yaml"
    _, recipe = load_flow(path, read_recipe(path) | {"output": str(direct.out)})
    values = recipe.model_dump(mode="json") | {"flow": name}
    assert plan(direct, **values).stages["tokenize"].built > 0
    direct.call(**values)
    assert {row.built for row in plan(direct, **values).stages.values()} == {0}


def sweep(store, older_than_seconds=math.inf, max_bytes=math.inf):
    return FolderSweeper(store, clear_drafts).sweep(older_than_seconds, max_bytes, dry_run=False)


def age(paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * DAY,) * 2)


def test_gc_removes_by_age_and_by_size_and_a_dry_run_removes_nothing(direct, job):
    store = Workspace(direct.workspace)
    age(direct.entries("tokenize"), 40)
    age(direct.entries("sort"), 10)
    options = ["--workspace", direct.workspace, "--json", "--older-than", "30d"]
    for dry, left in ((["--dry-run"], job.shards), ([], 0)):
        swept = json.loads(command("cache", "gc", *options, *dry).stdout)
        assert (swept["removed"]["entries"], len(direct.entries("tokenize"))) == (job.shards, left)
    used = json.loads(command("cache", "du", *options[:3]).stdout)
    assert used["total"]["bytes"] == sum(
        path.stat().st_size for path in files_under(direct.workspace / "cache").values()
    )
    (oldest,) = sweep(store, max_bytes=used["total"]["bytes"] - 1).entries
    assert Path(oldest.name).parent.name == "sort"
    assert direct.call(**job.recipe).stages["tokenize"].built == job.shards
    assert job.is_right()


def test_gc_takes_removed_text_with_the_last_entry_of_its_run(direct):
    write_jsonl(direct.folder / "a.jsonl", ["On Project Heron."])
    summary = direct.call(flow="curate", sources=["a.jsonl"], replace={"Project Heron": "NAME"})
    age(direct.entries("load"), 40)
    assert sweep(Workspace(direct.workspace), 30 * DAY).entries and Path(summary.report).exists()
    sweep(Workspace(direct.workspace), max_bytes=0)
    assert not [p for p in files_under(direct.workspace).values() if b"Heron" in p.read_bytes()]


def test_gc_at_every_step_of_a_run_takes_nothing_that_the_run_needs(direct, job, monkeypatch):
    store, build = Workspace(direct.workspace), Workspace.build
    age((Path(item.name) for item in FolderSweeper(store).entries()), 1)

    def build_amid_gc(self, work):
        sweep(store, max_bytes=0)
        return build(self, work)

    monkeypatch.setattr(Workspace, "build", build_amid_gc)
    summary = direct.call(**job.recipe, seed=7)
    assert (summary.stages["tokenize"].cached, summary.stages["sort"].built) == (job.shards, 1)
    assert len(direct.entries("sort")) == 1
    assert sweep(store, max_bytes=0).kept_bytes == 0


def test_gc_clears_what_a_killed_run_left_and_nothing_else(direct, job):
    store = Workspace(direct.workspace)
    dead = [store.root / "staging" / ("a" * 32), job.folder / ".out.tokenkiln-draft"]
    for folder in [*dead, mine := store.root / "staging" / "mine"]:
        write_jsonl(folder / "half", ["x"])
    (store.root / "runs" / ("b" * 32)).write_text(str(job.out))
    with store.scratch() as live:
        swept = sweep(store)
        assert live.exists()
    assert ([Path(item.name) for item in swept.leftovers], swept.entries) == (dead, [])
    assert [folder.exists() for folder in [*dead, mine]] == [False, False, True]
    assert job.is_right()


def test_gc_refuses_an_age_without_a_unit(tmp_path):
    refused = command("cache", "gc", "--workspace", tmp_path, "--older-than", "30")
    assert (refused.returncode, "such as 30d" in refused.stderr) == (2, True)


def deploy(path):
    values = read_recipe(path)
    options, schedule = load_options(path, values), load_schedule(path, values)
    return recipe_deployment(path, *load_flow(path, values), options, schedule)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"schedule": "nightly"}, "not a cron line"),
        ({"schedule": "0 99 * * *"}, "not a valid cron line"),
        ({"schedule": {"cron": "0 3 * * *", "timezone": "Mars"}}, "'Mars' is not a time zone"),
        ({"schedul": "0 3 * * *"}, "Did you mean 'schedule'"),
        ({"run": {"worker": 2}}, "run: unknown key 'worker'"),
        ({"run": {"cluster": "host"}}, "tcp://HOST:PORT"),
        ({"sources": ["https://me:hunter22@127.0.0.1/a.jsonl"]}, "may be a secret"),
    ],
)
def test_a_recipe_that_cannot_be_served_is_refused(direct, values, message):
    with pytest.raises(RecipeError, match=message) as caught:
        deploy(direct.recipe(**{"sources": ["data"], "tokenizer": "gpt2"} | values))
    assert "hunter22" not in str(caught.value)


RECIPES = [*ROOT.glob("deployments/*ly.yaml"), *ROOT.glob("examples/**/*.yaml")]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.name)
def test_a_deployment_holds_exactly_its_recipe(path):
    flow, recipe = load_flow(path, read_recipe(path))
    stored = json.loads(json.dumps(deploy(path).parameters))
    assert flow.validate_parameters(stored)["recipe"].model_dump() == recipe.model_dump()


def test_a_credential_in_a_workers_error_is_masked():
    with granting({"HF_TOKEN": "hf_planted_value"}), worker_pool(1) as pool:
        assert pool.call(os.getenv, "HF_TOKEN") == "hf_planted_value"
        with pytest.raises(Exception, match="<HF_TOKEN>") as caught:
            pool.call(int, "hf_planted_value")
    assert "hf_planted_value" not in repr([caught.value, caught.value.__notes__])
    assert os.getenv("HF_TOKEN") != "hf_planted_value"


def test_gc_takes_nothing_from_other_programs_that_name_things_by_digest(direct, job, tmp_path):
    names = ["cache/images/{}", "cache/models/{}/weights", "runs/{}/metrics"]
    for root, more in (
        (direct.workspace, []),
        (tmp_path / "other", ["downloads/{}", "staging/{}"]),
    ):
        mine = [write_jsonl(root / name.format("c" * 32), ["x"]) for name in names + more]
        age(mine, 40)
        sweep(Workspace(root), older_than_seconds=0)
        assert all(path.exists() for path in mine)
    assert direct.entries("tokenize") == []
