"""What every benchmark shares: measuring a command, peers' environments, the corpus, our runs."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks import make_corpus

HERE = Path(__file__).parent
WORK = Path(os.environ.get("TOKENKILN_BENCH_DIR") or HERE / ".work").absolute()
TOKENKILN = Path(sys.executable).with_name("tokenkiln")
GPT2 = "openai-community/gpt2"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float
    """The greatest sum of resident memory over the command's processes, the server aside."""
    stdout: str
    own_mb: float = 0
    """The greatest of the first process alone."""


def environment() -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
    return inherited | {
        "TOKENKILN_HOME": str(WORK / "home"),
        "PREFECT_HOME": str(WORK / "prefect"),
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def measure(*command: object) -> Measurement:
    """Time a whole process, from start to exit."""
    os.sync()  # so that no command pays for the writes of the one before
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started, peak, own = time.perf_counter(), 0, 0
        process = subprocess.Popen(
            list(map(str, command)), stdout=stdout, stderr=stderr, env=environment()
        )
        while process.poll() is None:
            sizes = _resident_bytes(process.pid) or [0]
            peak, own = max(peak, sum(sizes)), max(own, sizes[0])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{stderr.read()[-4000:]}")
        return Measurement(seconds, peak / 1e6, stdout.read(), own / 1e6)


def _resident_bytes(pid: int) -> list[int]:
    sizes = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                if "tokenkiln.server.daemon" not in process.cmdline():
                    sizes.append(process.memory_info().rss)
    return sizes


def fresh(name: str) -> Path:
    """An empty folder for a benchmark's output."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name


def run_recipe(folder: Path, recipe: dict[str, Any], *options: object) -> Measurement:
    """`tokenkiln run --json`, with the workspace and the output (`out`) inside `folder`."""
    path = folder / "recipe.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps({"output": "out"} | recipe, default=str))))
    return measure(TOKENKILN, "run", path, "--workspace", folder / "workspace", "--json", *options)


def start_server() -> None:
    measure(TOKENKILN, "server", "start")
    time.sleep(3)  # its services go on starting after it first answers


def stop_server() -> None:
    measure(TOKENKILN, "server", "stop")


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of an environment of the peer's own, made on first use."""
    folder = WORK / "environments" / name
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != "\n".join(requirements):
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        installed.write_text("\n".join(requirements))
    return python


def corpus() -> Path:
    """174 MB of real, unrepeated text, built on first use from Debian's packages."""
    path = WORK / "corpus.jsonl"
    if not path.exists():
        (WORK / "debs").mkdir(parents=True, exist_ok=True)
        make_corpus.main(path, WORK / "debs")
    return path


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
