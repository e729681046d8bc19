"""The training examples run."""

import re
import runpy
import subprocess
import sys

import pytest
import torch

from tests.loader_kit import encoded, prepared, proteins
from tests.support import ROOT

# torchrun's store would listen on every interface. It shares one that is already on its port.
# The ranks are forked after the imports, which would cost each of them several seconds.
TORCHRUN_ON_LOOPBACK = """
import socket, sys
from torch.distributed import TCPStore, run
from transformers import AutoModelForMaskedLM, EsmForMaskedLM
listener = socket.create_server(("127.0.0.1", 0))
host, port = listener.getsockname()
store = TCPStore(host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
run.main([f"--master-addr={host}", f"--local-addr={host}", f"--master-port={port}", *sys.argv[1:]])
"""


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


@pytest.mark.slow
def test_esm2_trains_under_torchrun_and_saves_its_place(tmp_path):
    data, checkpoint = prepared(tmp_path / "data", encoded(proteins(14))), tmp_path / "esm2.pt"
    torchrun = [sys.executable, "-c", TORCHRUN_ON_LOOPBACK, "--nproc-per-node=2"]
    torchrun += ["--start-method=fork", "--run-path"]
    script = [ROOT / "examples/train_esm2.py", data, "--steps=3", "--max-seq-length=32"]
    finished = subprocess.run(
        [*torchrun, *script, "--checkpoint", checkpoint], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    assert [0 < loss < 10 for loss in losses(finished.stdout)] == [True] * 3
    assert torch.load(checkpoint)["loader"]["epoch"] == 1


def test_packed_causal_training_learns(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["train", str(prepared(tmp_path, encoded(proteins(60))))])
    runpy.run_path(str(ROOT / "examples/train_packed_causal.py"), run_name="__main__")
    first, *_, last = losses(capsys.readouterr().out)
    assert last < first - 0.2
