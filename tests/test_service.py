"""`tokenkiln serve` on a real server: deployments, Retry, Cancel, schedules, blocks and the UI."""

import json
import os
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service_kit import (
    Job,
    background,
    free_port,
    is_gone,
    own_server,
    patiently,
    waiting_for_lock,
)
from tests.support import TOKENKILN, Project, data_files, documents, wait_for, write_jsonl
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.output.folders import current_folder
from tokenkiln.recipes.catalog import FLOWS
from tokenkiln.store.files import files_under, stamp

SECRET = "planted-7f3a9c1e55d2"
MY_STEPS = """
from tokenkiln.steps import rewrite

@rewrite
def ending(row, text): return row["text"] + text
"""
STEPPED = {
    "flow": "curate",
    "sources": [{"path": "rows.jsonl", "steps": [{"keep": {"text": {"matches": "kiln"}}}]}],
    "steps": ["normalize", {"use": {"function": "my.py:ending", "with": {"text": "end\n"}}}],
    "replace": {"clay": "mud\n"},
    "formats": ["jsonl"],
    "output": "stepped",
}


@contextmanager
def serving(folder, recipes, environment):
    log, no_s3 = folder / "serve.log", {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    command = (TOKENKILN, "serve", *recipes, "--workers", 1)
    with background(log, *command, env=environment | no_s3, cwd=folder) as process:
        wait_for(lambda: "Serving on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny_tokenizer):
    folder = tmp_path_factory.mktemp("served")
    job = Job(folder / "nightly", tiny_tokenizer, keep_versions=1)
    nightly = Project(job.folder, None).recipe(
        "nightly.yaml",
        **job.recipe,
        run={"workspace": "workspace"},
        schedule={"cron": "0 3 29 2 *", "timezone": "Europe/Helsinki"},
    )
    write_jsonl(job.folder / "rows.jsonl", documents(20))
    (job.folder / "my.py").write_text(MY_STEPS)
    stepped = Project(job.folder, None).recipe("stepped.yaml", **STEPPED)
    with own_server(folder / "home") as (service, environment), ExitStack() as running:
        del environment["PREFECT_HOME"]
        environment["HOME"] = str(folder / "user")
        (folder / "user").mkdir()
        state = SimpleNamespace(service=service, job=job, folder=folder, plain=environment)

        def restart():
            running.close()
            state.process = running.enter_context(serving(folder, [nightly, stepped], environment))
            return (folder / "serve.log").read_text()

        state.restart = restart
        restart()
        yield state


@pytest.fixture(scope="module")
def browser(served):
    """One page of one browser, signed in. It saves pictures in TOKENKILN_SCREENSHOTS, if set."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    pictures = os.environ.get("TOKENKILN_SCREENSHOTS")
    address = served.service.url.removesuffix("/api")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet += ["--disable-gpu", "--disable-quic", "--no-first-run"]
    quiet += [] if pictures else ["--disable-webgl"]  # a run's graph would take a core to draw
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 900}, reduced_motion="reduce")
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(60_000)
        page.goto(address)
        page.locator("input[type=password]").fill(served.service.sign_in)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        pages = page.url.partition("/dashboard")[0]

        def open_page(path):
            page.goto(pages + path)
            return page

        def picture(name):
            if pictures:
                page.screenshot(path=f"{pictures}/{name}.png")

        def submit():
            with page.expect_response("**/create_flow_run") as created:
                page.get_by_role("button", name="Submit").click()
            run = created.value.json()["id"]
            leave()
            return run

        def leave():
            page.goto("about:blank")  # an open page keeps asking the server

        leave()
        yield SimpleNamespace(open=open_page, picture=picture, submit=submit, leave=leave)


@pytest.fixture
def ui(browser):
    yield browser
    browser.leave()


def log_of(service, run):
    return "\n".join(line["message"] for line in service.of_run("logs", run))


def save_block(service, slug, name, **data):
    kind = service.api(f"/block_types/slug/{slug}", "GET")["id"]
    chosen = {"block_type_id": {"any_": [kind]}}
    schema = service.api("/block_schemas/filter", block_schemas=chosen)[0]["id"]
    document = {"block_type_id": kind, "block_schema_id": schema, "data": data}
    return service.api("/block_documents/", name=name, **document)["id"]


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
def test_a_default_deployments_values_fit_its_form(service, flow):
    deployment = service.deployment(f"{flow}/default")
    schema, values = deployment["parameter_openapi_schema"], deployment["parameters"]
    assert values["recipe"].keys() <= schema["properties"]["recipe"]["properties"].keys()
    checked = service.api("/ui/schemas/validate", schema=schema, values=values)
    assert checked == {"errors": [], "valid": True}


def test_no_request_is_refused_while_others_write(service):
    identity = service.deployment("curate/default")["id"]
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T00:00:00Z"}}

    def submit(_):  # each reads and then writes, which SQLite refuses if another wrote between
        return service.api(f"/deployments/{identity}/create_flow_run", state=later)["id"]

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(submit, range(40)))) == 40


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


def test_cancel_stops_the_workers_and_retry_goes_on(served, service, job):
    with job.stalled_at("sort"):
        run = start(service, job)
        worker = wait_for(lambda: waiting_for_lock([served.process]), 500)
        service.set_state(run, type="CANCELLING")
        wait_for(lambda: is_gone(worker))
        assert service.outcome(run)["type"] == "CANCELLED"
    patiently(lambda: "Finished in state Cancelled" in log_of(service, run))
    sorting = lambda: [t for t in service.of_run("task_runs", run) if t["name"][:4] == "sort"]  # noqa: E731
    patiently(lambda: [task["state_type"] for task in sorting()] == ["CANCELLED"])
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


@pytest.mark.slow
def test_a_schedule_from_the_dialog_fires_with_no_change_and_after_one(served, service, ui):
    job, deployment = served.job, service.deployment("pretrain/nightly")
    (schedule,) = deployment["schedules"]
    assert schedule["schedule"]["cron"] == "0 3 29 2 *"
    assert schedule["schedule"]["timezone"] == "Europe/Helsinki"
    Project(job.folder, None).call(**job.recipe)
    first = current_folder(job.out)
    stamps = {name: stamp(path) for name, path in files_under(job.out).items()}

    def log_of_a_run_that_says(words):
        for run in service.runs_of(deployment["id"]):
            has_ended = run["auto_scheduled"] and run["state_type"] in ("COMPLETED", "FAILED")
            if has_ended and words in (log := log_of(service, run["id"])):
                return log
        return None

    page = ui.open(f"/deployments/deployment/{deployment['id']}")
    page.get_by_role("button", name="Schedule", exact=True).click()
    expect(page.get_by_role("textbox", name="Output")).to_be_visible()
    ui.picture("schedule")
    with page.expect_response("**/schedules") as created:
        page.get_by_role("button", name="Save").click()
    (schedule,) = created.value.json()
    ui.leave()
    assert "null" not in json.dumps(schedule["parameters"])
    place = f"/deployments/{deployment['id']}/schedules/{schedule['id']}"
    # The sixth field is seconds. The nulls are what the dialog stored with the release's form.
    nulls = {"sources": None, "tokenizer": {"path": None}, "seed": None, "shard_bytes": None}
    entered = schedule["parameters"] | {"recipe": schedule["parameters"].get("recipe", {}) | nulls}
    service.api(place, "PATCH", schedule={"cron": "* * * * * */20"}, parameters=entered)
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
        save_block(service, slug, "team", **data)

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
    assert not files_under(served.folder / "user")  # Prefect stores a failed run's error
    recipe = Project(job.folder, None).recipe(sources=["data"], tokenizer="block://absent")
    done = subprocess.run([TOKENKILN, "plan", recipe], env=served.plain, capture_output=True)
    assert done.returncode == 2
    assert b"no valid tokenkiln-tokenizer block named 'absent'" in done.stderr


@pytest.mark.slow
def test_a_run_is_started_from_the_form_and_shows_its_stages_and_artifacts(service, job, ui):
    output = job.folder / "<b>[corpus](x)"  # a name that Markdown would make a tag and a link
    page = ui.open(f"/deployments/deployment/{service.deployment('pretrain/default')['id']}/run")
    paths = page.get_by_role("textbox", name="Path", exact=True)
    expect(paths).to_have_count(2)
    assert page.get_by_role("textbox", name="Output").bounding_box()["y"] < 900
    assert page.get_by_role("button", name="Submit").bounding_box()["y"] < 2500
    expect(page.get_by_role("tab", name="Source")).to_have_count(0)
    expect(page.get_by_text("block://NAME, for a Tokenkiln Tokenizer block")).to_be_visible()
    page.get_by_role("textbox").first.fill("my-first-run")
    paths.first.fill(job.recipe["sources"][0] + "\n")
    paths.last.fill(job.recipe["tokenizer"])
    page.get_by_role("textbox", name="Output").fill(f"{output}\n")
    limits = page.locator(".group", has_text="Limits and safeguards").last
    limits.get_by_role("tab", name="Change").click()
    page.get_by_role("spinbutton", name="Shard size").fill("4096")
    page.get_by_role("textbox", name="Workspace").fill(str(job.workspace))
    ui.picture("form")
    with job.stalled_at("sort"):
        run = ui.submit()
        ui.open(f"/runs/flow-run/{run}")
        expect(page.get_by_text(f"tokenize: finished, {job.shards} built")).to_be_visible()
        expect(page.get_by_text("sort: 0 of 1 tasks").first).to_be_visible()
        ui.picture("logs")
        ui.leave()
    assert (state := service.outcome(run))["type"] == "COMPLETED", state["message"]
    assert job.is_right(output) and "Records: 120 read, 120 kept" in log_of(service, run)
    assert service.api(f"/flow_runs/{run}", "GET")["name"] == "my-first-run"

    ui.open(f"/runs/flow-run/{run}").get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("Records kept and dropped")).to_be_visible()
    ui.picture("run")
    artifacts = {each["key"]: each["id"] for each in service.of_run("artifacts", run)}
    for topic, words in {
        "records": "kept",
        "card": "A pretrain data set",
        "reuse": f"{output} is new.",
    }.items():
        ui.open(f"/artifacts/artifact/{artifacts[f'b-corpus-x-{topic}']}")
        expect(page.get_by_text(words).first).to_be_visible()
        ui.picture(topic)
    expect(page.get_by_role("link", name="corpus", exact=True)).to_have_count(0)


@pytest.mark.slow
def test_steps_survive_a_deployment_and_its_form(served, service, ui):
    page = ui.open(f"/deployments/deployment/{service.deployment('curate/stepped')['id']}/run")
    expect(page.get_by_text("my.py:ending")).to_be_attached()
    assert (state := service.outcome(ui.submit()))["type"] == "COMPLETED", state["message"]
    folder = served.job.folder
    Project(folder, None).call(**read_recipe(folder / "stepped.yaml") | {"output": "by-hand"})
    assert data_files(folder / "stepped") == data_files(folder / "by-hand")


@pytest.mark.slow
def test_a_pipeline_is_cancelled_and_retried_as_one(served, service, job):
    last = job.recipe | {"flow": "pretrain"}
    first = {"flow": "curate", "sources": last["sources"], "output": str(job.folder / "clean")}
    parameters = {"recipe": {"recipes": [first, last]}, "run": {"workspace": str(job.workspace)}}
    identity = service.deployment("pipeline/default")["id"]

    def parts():
        chosen = {"parent_flow_run_id": {"any_": [run]}}
        runs = service.api("/flow_runs/filter", flow_runs=chosen, sort="START_TIME_ASC")
        return [each["state_name"] for each in runs]

    with job.stalled_at("sort"):
        run = service.api(f"/deployments/{identity}/create_flow_run", parameters=parameters)["id"]
        wait_for(lambda: waiting_for_lock([served.process]), 500)
        service.set_state(run, type="CANCELLING")
        assert service.outcome(run)["type"] == "CANCELLED"
    assert parts() == ["Completed", "Cancelled"]
    shutil.rmtree(first["output"])
    service.retry(run)
    assert (state := service.outcome(run))["type"] == "COMPLETED", state["message"]
    assert job.is_right() and (job.folder / "clean").exists()


@pytest.mark.slow
def test_a_blocks_page_says_how_to_use_it(service, ui):
    block = save_block(service, "tokenkiln-tokenizer", "shared", path="openai-community/gpt2")
    page = ui.open(f"/blocks/block/{block}")
    expect(page.get_by_text("tokenizer: block://shared")).to_be_visible()
    ui.picture("block")


@pytest.mark.slow
def test_what_was_saved_in_the_ui_outlives_serve_unless_the_file_changed_it_too(served, service):
    before = service.deployment("curate/stepped")
    place, recipe = f"/deployments/{before['id']}", before["parameters"]["recipe"]
    edited = recipe | {"formats": ["hf"], "more_limits": {"limit": 7}}
    service.api(place, "PATCH", parameters=before["parameters"] | {"recipe": edited})
    service.api(f"{place}/pause_deployment")
    hourly = [{"schedule": {"interval": 3600}, "active": False}]
    auth = tuple(service.sign_in.split(":", 1))
    httpx.post(f"{service.url}{place}/schedules", json=hourly, auth=auth).raise_for_status()
    changed = STEPPED | {"formats": ["parquet"], "schedule": "0 3 29 2 *"}
    Project(served.job.folder, None).recipe("stepped.yaml", **changed)

    said = served.restart()
    after, nightly = service.deployment("curate/stepped"), service.deployment("pretrain/nightly")
    assert after["parameters"]["recipe"] == recipe | {"formats": ["parquet"], "limit": 7}
    assert "`formats` has changed both in the recipe and in the UI. The recipe won." in said
    assert "`limit` stays as it was saved in the UI." in said
    assert {each["slug"]: each["active"] for each in after["schedules"]} == {
        None: False,
        "recipe": True,
    }
    assert (after["paused"], nightly["paused"], nightly["tags"]) == (True, False, ["tokenkiln"])
    assert [each["slug"] for each in nightly["schedules"]] == ["recipe"]
