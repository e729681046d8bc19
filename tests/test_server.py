"""The local server: started on demand, reused, private, and gone when idle."""

import os
import stat
import subprocess
import sys

import httpx

from tests.support import command, wait_for, write_jsonl

SCRIPT = """
from tokenkiln.flows import PretrainRecipe, pretrain
recipe = PretrainRecipe(sources=[{{"path": "a.jsonl"}}], tokenizer={tokenizer!r}, output="out")
print([pretrain(recipe).stages["tokenize"].built for _ in range(2)])
"""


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
