"""The compose stack's own commands and settings, run natively: PostgreSQL, a server, a worker."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.service_kit import BIN, Job, Service, background, free_port, patiently
from tests.support import HTTP, ROOT
from tokenkiln.base.validation import validate
from tokenkiln.recipes.catalog import FLOWS, find_flow
from tokenkiln.recipes.forms import chosen_values, example_values

COMPOSE = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
PASSWORD = "for-this-test"


def deployments():
    return yaml.safe_load((ROOT / "deployments" / "prefect.yaml").read_text())


def switches(listed):
    return [schedule["active"] for each in listed for schedule in each.get("schedules", [])]


def test_every_flow_has_a_deployment_with_a_valid_recipe():
    names = {f"{entry.module}.{entry.function}": name for name, entry in FLOWS.items()}
    listed = deployments()["deployments"]
    assert {each["entrypoint"] for each in listed if each["name"] == "default"} == names.keys()
    outputs = []
    for each in listed:
        flow, model = find_flow(name := names[each["entrypoint"]])
        recipe = flow.validate_parameters(each["parameters"])["recipe"]
        outputs.append(getattr(recipe, "last", recipe).output)
        if each["name"] == "default":  # the same as `serve`'s
            example = validate(model, example_values(name, model))
            assert chosen_values(recipe) == chosen_values(example)
    assert len(set(outputs)) == len(outputs)


def test_one_service_builds_the_image_that_the_others_use():
    builders = [service["image"] for service in COMPOSE.values() if "build" in service]
    assert builders == [COMPOSE["worker"]["image"]]
    assert COMPOSE["worker"]["pull_policy"] == "never"


def test_the_stack_publishes_one_port_on_loopback():
    ports = [port for service in COMPOSE.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:4200:4200"]


@contextmanager
def postgres(log):
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    programs, port = found[-1].parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder} | ({"user": "postgres"} if os.geteuid() == 0 else {})
        Path(folder, "password").write_text(PASSWORD)
        if "user" in options:  # it refuses to run as root
            shutil.chown(folder, "postgres")
        setup = "--username prefect --auth scram-sha-256 --pwfile password -E UTF8 --no-sync data"
        subprocess.run([programs / "initdb", *setup.split()], check=True, **options)
        place = ["-h", "127.0.0.1", "-p", str(port)]
        with background(log, programs / "postgres", "-D", "data", "-k", folder, *place, **options):
            create = [programs / "createdb", *place, "-U", "prefect", "prefect"]
            signed = os.environ | {"PGPASSWORD": PASSWORD}
            patiently(lambda: not subprocess.run(create, env=signed).returncode)
            yield port


@pytest.mark.slow
def test_a_deployment_of_prefect_yaml_runs_on_a_process_worker(tmp_path, tiny_tokenizer):
    job, port = Job(tmp_path, tiny_tokenizer), free_port()
    assert switches(deployments()["deployments"]) == [False, False]  # or Wikipedia is downloaded
    project = tmp_path / "project"
    for name in ("docker", "deployments"):
        shutil.copytree(ROOT / name, project / name)

    with ExitStack() as stack:
        database = stack.enter_context(postgres(tmp_path / "postgres.log"))

        def native(text):
            text = re.sub(r"\$\{\w+PASSWORD[^}]*\}", PASSWORD, str(text))
            text = text.replace("${no_proxy:-}", "")
            text = text.replace("postgres:5432", f"127.0.0.1:{database}")
            text = re.sub(r"(server:|^)4200", rf"\g<1>{port}", text).replace(
                "/server:", "/0.0.0.0:"
            )
            return text.replace("0.0.0.0", "127.0.0.1").replace("/tmp/", f"{tmp_path}/")

        def start(name, *command):
            environment = os.environ | {
                "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
                "PREFECT_HOME": str(tmp_path / name),
                "TOKENKILN_HOME": str(tmp_path / "cache"),
                "TOKENKILN_DATA": str(tmp_path),
                **{key: native(value) for key, value in COMPOSE[name]["environment"].items()},
            }
            log = tmp_path / f"{name}.log"
            process = stack.enter_context(background(log, *command, env=environment, cwd=tmp_path))
            return process, log, environment

        def is_healthy():
            assert server.poll() is None, server_log.read_text()
            with suppress(httpx.TransportError):
                return HTTP.get(f"http://127.0.0.1:{port}/api/health").is_success

        server, server_log, _ = start("server", *map(native, COMPOSE["server"]["command"]))
        patiently(is_healthy)
        worker, log, environment = start("worker", project / "docker" / "start-worker.sh")
        service = Service(environment)
        assert HTTP.post(f"{service.url}/deployments/filter").status_code == 401
        patiently(lambda: " started!" in log.read_text() or worker.poll() is not None)
        assert worker.poll() is None, log.read_text()
        deployed = service.api("/deployments/filter")
        assert len(deployed) == len(deployments()["deployments"])
        assert switches(deployed) == [False, False]
        assert service.api("/variables/name/tokenkiln_deployed", "GET")["value"].startswith("sum-")
        relative = {"sources": ["data"], "output": "out"}
        state = service.outcome(service.trigger("pretrain/default", recipe=job.recipe | relative))
        assert state["type"] == "COMPLETED", log.read_text()
    assert job.is_right()
    assert not list((tmp_path / "server").glob("*.db"))
