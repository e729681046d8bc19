"""What the tests of deployments and clusters share."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import HTTP, TOKENKILN, Project, data_files, documents, wait_for, write_jsonl
from tokenkiln.store.locks import locked

BIN = Path(sys.executable).parent
FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def background(log, *command, **options):
    """A process that is ended, with all its children, when the block is."""
    with log.open("wb") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        family = []
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        for member in [process, *family]:
            with suppress(psutil.Error):
                member.kill()
        process.wait()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Job:
    """A small recipe, and the bytes that it gives with no server, worker or cluster."""

    def __init__(self, folder, tokenizer, **settings):
        source = write_jsonl(folder / "data" / "a.jsonl", documents(120))
        self.folder, self.workspace, self.out = folder, folder / "workspace", folder / "out"
        self.recipe = {
            "sources": [str(source.parent)],
            "tokenizer": str(tokenizer),
            "shard_bytes": 4096,
            "output": str(self.out),
        } | settings
        self.reference = Project(folder / "reference", server=None)
        self.shards = self.rebuild_reference().stages["tokenize"].built

    def rebuild_reference(self):
        self.reference.folder.mkdir(exist_ok=True)
        return self.reference.call(**self.recipe | {"output": "out", "keep_versions": 0})

    def is_right(self, output=None):
        return data_files(output or self.out) == data_files(self.reference.out)

    def stalled_at(self, stage):
        """Holds the lock of one of a stage's jobs, so that a run stands still there."""
        return locked(self.workspace / "locks" / self.reference.entries(stage)[0].name)


def waiting_for_lock(roots):
    """The process, among these and their children, that is blocked on a lock. Linux only."""
    lines = Path("/proc/locks").read_text().splitlines()
    blocked = {int(line.split()[5]) for line in lines if "->" in line}
    for pid in blocked:  # upwards, since listing children reads every process of the machine
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if {each.pid for each in process.parents()} & {root.pid for root in roots}:
                return process
    return None


class Service:
    """A Prefect server, through its API and the `prefect` command."""

    def __init__(self, environment):
        self.environment = environment
        self.url = environment["PREFECT_API_URL"]
        self.sign_in = environment["PREFECT_API_AUTH_STRING"]

    def api(self, path, method="POST", **body):
        auth = tuple(self.sign_in.split(":", 1))
        response = HTTP.request(method, self.url + path, json=body, auth=auth)
        return response.raise_for_status().content and response.json()

    def prefect(self, *arguments):
        command = [BIN / "prefect", "--no-prompt", *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def deployment(self, name):
        return self.api(f"/deployments/name/{name}", "GET")

    def trigger(self, name, **parameters):
        """`prefect deployment run`. Returns the run's id."""
        printed = self.prefect("deployment", "run", name, "--params", json.dumps(parameters))
        return re.search(r"UUID: (\S+)", printed)[1]

    def runs_of(self, deployment_id):
        chosen = {"id": {"any_": [deployment_id]}}
        return self.api("/flow_runs/filter", deployments=chosen, sort="EXPECTED_START_TIME_ASC")

    def state(self, run_id):
        return self.api(f"/flow_runs/{run_id}", "GET")["state"]

    def set_state(self, run_id, **state):
        assert self.api(f"/flow_runs/{run_id}/set_state", state=state)["status"] == "ACCEPT"

    def retry(self, run_id):
        """What the UI's Retry button sends."""
        self.set_state(run_id, type="SCHEDULED", name="AwaitingRetry")

    def outcome(self, run_id):
        return patiently(lambda: (state := self.state(run_id))["type"] in FINAL and state)

    def of_run(self, kind, run_id):
        """A run's task_runs, artifacts or logs."""
        if kind == "logs":
            return self.api("/logs/filter", logs={"flow_run_id": {"any_": [run_id]}})
        return self.api(f"/{kind}/filter", flow_runs={"id": {"any_": [run_id]}})


def patiently(condition):
    """`wait_for`, for a condition that costs a server something to check."""
    return wait_for(lambda: condition() or time.sleep(0.5), seconds=500)


@contextmanager
def own_server(home):
    """A local server that no other test shares, since `serve` takes runs from whoever made them."""
    environment = os.environ | {"TOKENKILN_HOME": str(home), "PREFECT_HOME": str(home / "client")}
    script = f'eval "$({TOKENKILN} server env)"; echo $PREFECT_API_URL $PREFECT_API_AUTH_STRING'
    try:
        url, sign_in = subprocess.check_output(["sh", "-c", script], env=environment).split()
        names = {"PREFECT_API_URL": url.decode(), "PREFECT_API_AUTH_STRING": sign_in.decode()}
        yield Service(environment | names), environment
    finally:
        subprocess.run([TOKENKILN, "server", "stop"], env=environment, capture_output=True)
