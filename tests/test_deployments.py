"""What a deployment keeps, and what its runs build. They run here, with no `serve` process."""

import uuid

import pytest
from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.flow_engine import run_flow
from prefect.runner import Runner

from tests.support import documents, read_jsonl, wait_for, write_jsonl
from tokenkiln import RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.recipe_options import load_flow
from tokenkiln.flows import RunOptions, curate
from tokenkiln.service import deployments
from tokenkiln.tasks.engine.connection import connected

STEPS = [{"keep": {"text": "a"}}]


@pytest.fixture
def client(project, monkeypatch):
    async def stop_at_once(runner):
        pass

    monkeypatch.setattr(Runner, "start", stop_at_once)
    monkeypatch.setattr(deployments.signal, "signal", lambda *_: None)
    monkeypatch.setattr(deployments.os, "environ", deployments.os.environ.copy())
    with connected(), get_client(sync_client=True) as own:
        yield own


def offer(project, name, folder="."):
    (project.folder / folder).mkdir(exist_ok=True)
    write_jsonl(project.folder / "a.jsonl", ["a", "b"])
    values = {"flow": "curate", "sources": ["a.jsonl"], "steps": STEPS, "formats": ["jsonl"]}
    path, options = (
        project.recipe(f"{folder}/{name}.yaml", **values),
        RunOptions(workspace=project.workspace),
    )
    return deployments.recipe_deployment(path, *load_flow(path, read_recipe(path)), options, None)


def served(project, client):
    deployments.serve_all([offer(project, name := uuid.uuid4().hex)], [], 1)
    return client.read_deployment_by_name(f"curate/{name}")


def run(client, deployment, recipe, name=None):
    created = client.create_flow_run_from_deployment(
        deployment.id, parameters={"recipe": recipe}, name=name
    )
    run_flow(curate, flow_run=created, parameters=created.parameters)
    return client.read_flow_run(created.id)


def test_a_copy_of_a_scheduled_run_runs_the_same_recipe_under_its_own_name(project, client):
    deployment = served(project, client)
    changes = {"sources": [str(project.folder / "a.jsonl")], "output": str(project.folder / "b")}
    schedule = {
        "schedule": {"cron": "0 3 29 2 *"},
        "active": False,
        "parameters": {"recipe": changes},
    }
    project.api(f"/deployments/{deployment.id}/schedules", [schedule])
    finished = run(client, deployment, changes, "red-fox")
    assert read_jsonl(project.folder / "b/train/data-00000.jsonl") == [{"text": "a"}]
    assert (finished.name, finished.parameters["recipe"]["steps"]) == ("red-fox", STEPS)


def test_other_sources_dont_replace_the_deployments_output(project, client):
    with pytest.raises(RecipeError, match="Give it an `output`"):
        run(client, served(project, client), {"sources": [str(project.folder / "a.jsonl")]})


def test_what_was_saved_stays_when_serve_moves(project, client, monkeypatch):
    name = uuid.uuid4().hex

    def serve_in(folder):
        (project.folder / folder).mkdir()
        monkeypatch.chdir(project.folder / folder)
        [default] = (
            own for own in deployments.default_deployments(RunOptions()) if own.flow is curate
        )
        deployments.serve_all([], [deployments.Offer(curate, name, default.parameters)], 1)
        return client.read_deployment_by_name(f"curate/{name}")

    recipe = {"sources": [{"path": "/data/mine"}], "output": "mine"}
    change = DeploymentUpdate(parameters={"recipe": recipe}, description="Ours.")
    client.update_deployment(serve_in("first").id, change)
    moved = serve_in("second")
    assert moved.parameters["recipe"] == recipe | {"output": str(project.folder / "first/mine")}
    assert moved.description == "Ours."


def test_a_second_serve_and_another_projects_recipe_are_refused(project, client, monkeypatch):
    name = served(project, client).name
    with pytest.raises(RecipeError, match="Rename this recipe's file"):
        deployments.serve_all([offer(project, name, "other")], [], 1)

    async def serve_again(runner):
        monkeypatch.setattr(Runner, "start", None)
        deployments.serve_all([], [], 1)

    monkeypatch.setattr(Runner, "start", serve_again)
    with pytest.raises(RecipeError, match="already running"):
        deployments.serve_all([], [], 1)


def last_run(project, name):
    chosen = {"name": {"any_": [name]}}
    [found] = project.api("/flow_runs/filter", flow_runs=chosen)
    return {"id": {"any_": [found["id"]]}}


def test_tasks_and_logs_name_their_steps_and_each_run_keeps_its_report(project):
    reports = []
    for least in (2, 9):
        output = uuid.uuid4().hex if least == 9 else "first"
        for name in ("out", output):
            project.curate(
                documents(9), "measure", {"keep": {"words": {"min": least}}}, output=name
            )
            reports += [project.summary.report] * (name == "out")
    assert len(set(reports)) == 2
    ran = last_run(project, f"curate {output}")
    names = lambda: {own["name"] for own in project.api("/task_runs/filter", flow_runs=ran)}  # noqa: E731
    wait_for(lambda: "measure, keep a.jsonl #0" in names(), seconds=20)
    logs = project.api("/logs/filter", logs={"flow_run_id": ran["id"]})
    assert "steps.0 measure: finished, 0 built, 1 cached" in [line["message"] for line in logs]


def test_a_pipelines_page_has_its_members_counts(project):
    write_jsonl(project.folder / "a.jsonl", documents(6))
    last = uuid.uuid4().hex
    members = [("a.jsonl", "first"), ("first", last)]
    recipes = [{"flow": "curate", "sources": [source], "output": out} for source, out in members]
    project.call(flow="pipeline", recipes=recipes, output=None)
    ran = last_run(project, f"pipeline {last}")
    assert project.api("/artifacts/filter", flow_runs=ran)[0]["data"].count('"count":6') == 4
    logs = project.api("/logs/filter", logs={"flow_run_id": ran["id"]})
    assert not any("12 read" in line["message"] for line in logs)
