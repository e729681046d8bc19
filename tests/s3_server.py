"""SeaweedFS, a real S3 server, on loopback."""

import json
import os
import shutil
import socket
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.service_kit import background
from tests.support import wait_for

_PORTS = ("master", "volume", "filer", "s3")


@contextmanager
def seaweed(folder):
    """Its endpoint. The credentials are conftest's."""
    import boto3
    from botocore.config import Config

    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    key = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"]}
    key["secretKey"] = os.environ["AWS_SECRET_ACCESS_KEY"]
    user = {"name": "tests", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    with ExitStack() as stack:
        flags = [f"-{name}.port{kind}" for name in _PORTS for kind in ("", ".grpc")]
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in flags]
        ports = {flag: each.getsockname()[1] for flag, each in zip(flags, sockets, strict=True)}
    command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-s3.ip.bind=127.0.0.1", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
    command += ["-master.raftHashicorp"]  # the other kind waits 15 seconds to elect its one master
    command += ["-volume.preStopSeconds=0", *(f"{flag}={port}" for flag, port in ports.items())]
    url = f"http://127.0.0.1:{ports['-s3.port']}"
    client = boto3.client("s3", endpoint_url=url, config=Config(retries={"max_attempts": 0}))

    def is_ready():
        with suppress(Exception):
            with suppress(client.exceptions.BucketAlreadyOwnedByYou):
                client.create_bucket(Bucket="kiln")
            return client.put_object(Bucket="kiln", Key="ready", Body=b"yes")

    with background(folder / "weed.log", *command, cwd=folder) as server:
        wait_for(is_ready)
        yield url
        server.kill()  # it would take a quarter of a minute to leave
