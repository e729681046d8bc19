"""`tokenkiln serve` on a real server: deployments, Retry, Cancel, schedules, blocks and the UI."""

import json
import os
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest

from tests.service_kit import (
    Job,
    background,
    free_port,
    is_gone,
    own_server,
    patiently,
    waiting_for_lock,
)
from tests.support import TOKENKILN, Project, documents, wait_for, write_jsonl
from tokenkiln.flows.catalog import FLOWS
from tokenkiln.output.locating import current_folder
from tokenkiln.store.files import files_under, stamp

SECRET = "planted-7f3a9c1e55d2"


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny_tokenizer):
    folder = tmp_path_factory.mktemp("served")
    job = Job(folder / "nightly", tiny_tokenizer, keep_versions=1)
    recipe = Project(job.folder, None).recipe(
        "nightly.yaml",
        **job.recipe,
        run={"workspace": "workspace"},
        schedule={"cron": "0 3 29 2 *", "timezone": "Europe/Helsinki"},
    )
    log, no_s3 = folder / "serve.log", {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    with (
        own_server(folder / "home") as (service, environment),
        background(
            log, TOKENKILN, "serve", recipe, "--workers", 1, env=environment | no_s3, cwd=folder
        ) as process,
    ):
        wait_for(lambda: "Serving on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield SimpleNamespace(
            service=service, process=process, job=job, log=log, folder=folder, plain=environment
        )


@pytest.fixture
def service(served):
    return served.service


@pytest.fixture
def job(tmp_path, tiny_tokenizer):
    return Job(tmp_path, tiny_tokenizer)


def start(service, job, **run):
    """What the UI's Run button sends."""
    parameters = {"recipe": job.recipe, "run": {"workspace": str(job.workspace)} | run}
    identity = service.deployment("pretrain/default")["id"]
    return service.api(f"/deployments/{identity}/create_flow_run", parameters=parameters)["id"]


def test_the_server_refuses_a_request_without_the_password(service):
    for auth in (None, ("tokenkiln", "wrong")):
        assert httpx.post(f"{service.url}/deployments/filter", auth=auth).status_code == 401


@pytest.mark.parametrize("flow", FLOWS)
def test_every_field_of_the_form_has_a_title_a_description_and_a_default(service, flow):
    deployment = service.deployment(f"{flow}/default")
    schema = deployment["parameter_openapi_schema"]
    for model in [schema, *schema["definitions"].values()]:
        for name, field in model.get("properties", {}).items():
            assert field.get("title"), name
            assert field.get("description"), name
    recipe = schema["definitions"][schema["properties"]["recipe"]["$ref"].rpartition("/")[2]]
    assert deployment["parameters"]["recipe"].keys() == recipe["properties"].keys()
    checked = service.api("/ui/schemas/validate", schema=schema, values=deployment["parameters"])
    assert checked == {"errors": [], "valid": True}


def test_retry_of_a_killed_run_redoes_only_what_is_missing(served, service, job):
    with job.stalled_at("sort"):
        run = service.trigger(  # its runs take turns, so the dead one must give up its own
            "pretrain/nightly", recipe=job.recipe, run={"workspace": str(job.workspace)}
        )
        worker = wait_for(lambda: waiting_for_lock([served.process]), 500)
        worker.parent().kill()
        assert service.outcome(run)["type"] == "CRASHED"
        wait_for(lambda: is_gone(worker))
    service.retry(run)
    assert service.outcome(run)["type"] == "COMPLETED"
    assert job.is_right()

    def second_attempt():
        tasks = [t for t in service.of_run("task_runs", run) if t["flow_run_run_count"] == 2]
        states = Counter((task["name"].split()[0], task["state_name"]) for task in tasks)
        return states["publish", "Completed"] and states

    states = patiently(second_attempt)
    assert (states["tokenize", "Cached"], states["tokenize", "Completed"]) == (job.shards, 0)
    assert states["sort", "Completed"] == 1
    assert service.api(f"/flow_runs/{run}", "GET")["name"] == "pretrain out"


def test_cancel_stops_the_workers_and_retry_goes_on(served, service, job):
    with job.stalled_at("sort"):
        run = start(service, job)
        worker = wait_for(lambda: waiting_for_lock([served.process]), 500)
        service.set_state(run, type="CANCELLING")
        wait_for(lambda: is_gone(worker))
        assert service.outcome(run)["type"] == "CANCELLED"
    assert not job.out.exists()
    service.retry(run)
    assert service.outcome(run)["type"] == "COMPLETED"
    assert job.is_right()


def test_cancel_stops_a_run_started_from_the_command_line(served, service, job):
    project = Project(job.folder, None)
    recipe = project.recipe(**job.recipe | {"output": "by-hand"})
    with job.stalled_at("sort"):
        process = project.start(recipe, env=served.plain)
        worker = wait_for(lambda: waiting_for_lock([process]))
        (run,) = service.api("/flow_runs/filter", flow_runs={"name": {"like_": "by-hand"}})
        service.api(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
        assert "was cancelled" in process.communicate(timeout=120)[1]
    assert (process.returncode, is_gone(worker)) == (1, True)
    assert service.state(run["id"])["type"] == "CANCELLED"


def test_a_schedule_fires_with_no_change_and_again_after_a_file_is_added(served, service):
    job, deployment = served.job, service.deployment("pretrain/nightly")
    (schedule,) = deployment["schedules"]
    assert schedule["schedule"]["cron"] == "0 3 29 2 *"
    assert schedule["schedule"]["timezone"] == "Europe/Helsinki"
    Project(job.folder, None).call(**job.recipe)
    first = current_folder(job.out)
    stamps = {name: stamp(path) for name, path in files_under(job.out).items()}

    def log_of_a_run_that_says(words):
        for run in service.runs_of(deployment["id"]):
            if run["auto_scheduled"] and run["state_type"] in ("COMPLETED", "FAILED"):
                log = "\n".join(line["message"] for line in service.of_run("logs", run["id"]))
                if words in log:
                    return log
        return None

    place = f"/deployments/{deployment['id']}/schedules/{schedule['id']}"
    service.api(place, "PATCH", schedule={"cron": "* * * * * */20"})  # the sixth field is seconds
    # The scheduler looks at a deployment that has changed at once, and at the others each minute.
    service.api(f"/deployments/{deployment['id']}", "PATCH", description="Every 20 seconds.")
    try:
        patiently(lambda: log_of_a_run_that_says("Nothing changed in"))
        assert stamps == {name: stamp(path) for name, path in files_under(job.out).items()}
        added = job.folder / "data" / "b.jsonl"
        write_jsonl(job.folder / "b.jsonl", documents(10, seed=1)).rename(added)
        log = patiently(lambda: log_of_a_run_that_says("Wrote"))
        job.rebuild_reference()
        (job.folder / "data" / "a.jsonl").unlink()  # no limit is set, but nobody is watching
        patiently(lambda: log_of_a_run_that_says("`max_shrink` allows 50.0%"))
    finally:
        service.api(place, "DELETE")
    assert f"added: {added}" in log
    assert "records: 120 -> 130" in log
    assert job.is_right(current_folder(job.out))
    assert (first / "manifest.json").exists()


def test_blocks_are_used_and_their_secret_is_in_no_log_artifact_or_output(
    served, service, job, tiny_tokenizer
):
    import boto3
    from moto.server import ThreadedMotoServer

    def save(slug, **data):
        kind = service.api(f"/block_types/slug/{slug}", "GET")["id"]
        chosen = {"block_type_id": {"any_": [kind]}}
        schema = service.api("/block_schemas/filter", block_schemas=chosen)[0]["id"]
        document = {"block_type_id": kind, "block_schema_id": schema, "data": data}
        service.api("/block_documents/", name="team", **document)

    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    try:
        # Only the block says where this S3 is, so the upload proves that workers got its values.
        endpoint = f"http://127.0.0.1:{s3.get_host_and_port()[1]}"
        bucket = boto3.resource("s3", endpoint_url=endpoint).create_bucket(Bucket="blocks")
        credentials = {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_SECRET_ACCESS_KEY": SECRET}
        save("tokenkiln-workspace", path=str(job.workspace), credentials=credentials)
        tokenizer = {"path": str(tiny_tokenizer), "settings": {"pad_token_id": 7}}
        save("tokenkiln-tokenizer", **tokenizer, credentials={"HF_TOKEN": SECRET})
        save("tokenkiln-compute", workers=1)
        job.recipe |= {"tokenizer": "block://team", "output": "s3://blocks/out"}
        run = start(service, job, workspace="block://team", cluster="block://team")
        assert (state := service.outcome(run))["type"] == "COMPLETED", state["message"]
        output = {each.key: each.get()["Body"].read() for each in bucket.objects.all()}
    finally:
        s3.stop()
    manifest = json.loads(
        output[f"out/versions/{output['out/CURRENT'].decode().strip()}/manifest.json"]
    )
    assert manifest["recipe"]["tokenizer"]["pad_token_id"] == 7
    artifacts = service.of_run("artifacts", run)
    assert sorted(each["type"] for each in artifacts) == [
        "markdown",
        "markdown",
        "progress",
        "table",
    ]
    recorded = [artifacts, service.of_run("logs", run), service.api("/block_documents/filter")]
    on_disk = [*files_under(served.folder).values(), *files_under(job.workspace).values()]
    for content in [json.dumps(recorded).encode(), *output.values()]:
        assert SECRET.encode() not in content
    for path in on_disk:  # the server's database and log, and the log of `serve`, among them
        assert not path.exists() or SECRET.encode() not in path.read_bytes(), path


def test_a_wrong_recipe_or_a_missing_block_fails_the_run_with_a_remedy(served, service, job):
    job.recipe["sead"] = 1
    assert "Did you mean 'seed'?" in service.outcome(start(service, job))["message"]
    recipe = Project(job.folder, None).recipe(sources=["data"], tokenizer="block://absent")
    done = subprocess.run([TOKENKILN, "plan", recipe], env=served.plain, capture_output=True)
    assert done.returncode == 2
    assert b"no valid tokenkiln-tokenizer block named 'absent'" in done.stderr


def test_a_run_is_started_from_the_form_and_shows_its_artifacts(served, service, job, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    pictures = os.environ.get("TOKENKILN_SCREENSHOTS") or tmp_path
    ui, deployment = service.url.removesuffix("/api"), service.deployment("pretrain/default")
    output = tmp_path / "<b>[corpus](x)"  # a name that Markdown would make a tag and a link
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet += ["--disable-gpu", "--disable-quic", "--no-first-run"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.route(lambda url: not url.startswith(ui), lambda route: route.abort())
        page.set_default_timeout(60_000)
        page.goto(ui)
        page.locator("input[type=password]").fill(service.sign_in)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        pages = page.url.partition("/dashboard")[0]
        page.goto(f"{pages}/deployments/deployment/{deployment['id']}/run")
        paths = page.get_by_role("textbox", name="Path", exact=True)
        expect(paths).to_have_count(2)
        for box in paths.all():
            is_source = box.input_value().endswith(".jsonl")
            box.fill(job.recipe["sources"][0] if is_source else job.recipe["tokenizer"])
        page.get_by_role("textbox", name="Output").fill(str(output))
        page.get_by_role("spinbutton", name="Shard size").fill("4096")
        page.screenshot(path=f"{pictures}/form.png")
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        run = created.value.json()["id"]
        assert (state := service.outcome(run))["type"] == "COMPLETED", state["message"]
        assert job.is_right(output)

        page.goto(f"{pages}/runs/flow-run/{run}")
        page.get_by_role("tab", name="Artifacts").click()
        expect(page.get_by_text("Records kept and dropped")).to_be_visible()
        page.screenshot(path=f"{pictures}/run.png")
        artifacts = {each["key"]: each["id"] for each in service.of_run("artifacts", run)}
        for topic, words in {
            "records": "kept",
            "card": "A pretrain data set",
            "reuse": f"{output} is new.",
        }.items():
            page.goto(f"{pages}/artifacts/artifact/{artifacts[f'b-corpus-x-{topic}']}")
            expect(page.get_by_text(words).first).to_be_visible()
            page.screenshot(path=f"{pictures}/{topic}.png")
        expect(page.get_by_role("link", name="corpus", exact=True)).to_have_count(0)
