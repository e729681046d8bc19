"""The local server: started on demand, reused, private, and gone when idle."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys

import httpx
import pytest

from tests.service_kit import Job, own_server, waiting_for_lock
from tests.support import Project, command, wait_for, write_jsonl

SCRIPT = """
from tokenkiln.flows import PretrainRecipe, pretrain
recipe = PretrainRecipe(sources=[{{"path": "a.jsonl"}}], tokenizer={tokenizer!r}, output="out")
print([pretrain(recipe).stages["tokenize"].built for _ in range(2)])
"""


@pytest.mark.slow
def test_a_bare_script_starts_one_server_which_exits_when_idle(tmp_path, tiny_tokenizer):
    write_jsonl(tmp_path / "a.jsonl", ["text"])
    (tmp_path / "script.py").write_text(SCRIPT.format(tokenizer=str(tiny_tokenizer)))
    home = {"TOKENKILN_HOME": str(tmp_path / "home"), "TOKENKILN_SERVER_IDLE_SECONDS": "4"}
    environment = os.environ | home
    try:
        script = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert script.stdout == "[1, 0]\n", script.stderr
        assert script.stderr.count("Starting a local Prefect server") == 1
        credentials = tmp_path / "home/server/credentials"
        assert stat.S_IMODE(credentials.stat().st_mode) == 0o600
        assert credentials.read_text().strip().split(":")[1] not in script.stderr
        wait_for(lambda: "not running" in command("server", "status", env=environment).stdout)
    finally:
        command("server", "stop", env=environment)


def test_the_server_is_on_loopback_and_wants_its_password(server):
    assert server.api_url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{server.api_url}/flow_runs/count").status_code == 401
    assert server.ui_url in command("server", "status").stdout


def test_a_configured_server_is_used_instead(project, server, tiny_tokenizer):
    write_jsonl(project.folder / "a.jsonl", ["text"])
    recipe = project.recipe(sources=["a.jsonl"], tokenizer=tiny_tokenizer, output="configured")
    home = project.folder / "home"
    environment = os.environ | server.client_environment | {"TOKENKILN_HOME": str(home)}
    project.finish(project.start(recipe, env=environment))
    assert not (home / "server").exists()
    assert project.api("/flow_runs/count", flow_runs={"name": {"any_": ["pretrain configured"]}})


def test_nothing_for_the_local_server_goes_to_a_proxy(project, tiny_tokenizer):
    write_jsonl(project.folder / "a.jsonl", ["text"])
    (project.folder / "script.py").write_text(SCRIPT.format(tokenizer=str(tiny_tokenizer)))
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment |= {"HTTP_PROXY": address, "https_proxy": address, "NO_PROXY": "example.org"}
        options = {"cwd": project.folder, "env": environment}
        subprocess.run([sys.executable, "script.py"], check=True, timeout=120, **options)
        assert "NO_PROXY=example.org,127.0.0.1" in command("server", "env", **options).stdout
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.slow
def test_a_run_outlives_its_server_or_ends_with_a_clear_error(tmp_path, tiny_tokenizer):
    job, folder = Job(tmp_path, tiny_tokenizer), tmp_path / "home" / "server"
    project = Project(tmp_path, None)
    with own_server(tmp_path / "home") as (service, environment):
        with job.stalled_at("sort"):
            process = project.start(project.recipe(**job.recipe), env=environment)
            wait_for(lambda: waiting_for_lock([process]))
            os.kill(json.loads((folder / "address.json").read_text())["pid"], signal.SIGKILL)
        stdout, stderr = process.communicate(timeout=120)
        assert (process.returncode, json.loads(stdout)["records"]["kept"]) == (0, 120)
        assert "Starting it again" in stderr and "EventsWorker" not in stderr
        assert [run["state_type"] for run in service.api("/flow_runs/filter")] == ["COMPLETED"]

        shutil.rmtree(job.workspace)
        with job.stalled_at("sort"):
            process = project.start(project.recipe(**job.recipe), env=environment)
            wait_for(lambda: waiting_for_lock([process]))
            folder.rename(tmp_path / "gone")  # the server then exits
            stderr = process.communicate(timeout=120)[1]
        assert process.returncode == 1 and "error: The local Prefect server stopped" in stderr
