"""What Dask costs: `pretrain` on two Dask workers of this machine, beside a local run.

Run it alone with a number of copies of the corpus and of rounds:
python -m benchmarks.bench_cluster 1 3
"""

import json
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import orjson

from benchmarks import harness

_DASK = Path(sys.executable).with_name("dask")
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def two_workers(folder: Path) -> Iterator[str]:
    """The address of their scheduler."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "dask.log").open("wb"))
        for role in (["scheduler", "--port", str(port)], worker, worker):
            command = [str(_DASK), *role, *_LOOPBACK]
            process = subprocess.Popen(command, stderr=log, cwd=folder, env=harness.environment())
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


def main(copies: int = 10, rounds: int = 2) -> None:
    source = (folder := harness.fresh("cluster")) / "corpus.jsonl"
    with source.open("wb") as file:
        for copy in range(copies):
            with harness.corpus().open("rb") as lines:
                texts = (f"Copy {copy}. {orjson.loads(line)['text']}" for line in lines)
                file.writelines(orjson.dumps({"text": text}) + b"\n" for text in texts)
    recipe = {"flow": "pretrain", "sources": [source], "tokenizer": harness.GPT2}
    seconds: dict[str, list[float]] = {"local": [], "Dask": []}
    outputs = set()
    harness.start_server()
    try:
        with two_workers(folder) as address:
            options = {"local": ["--workers", "2"], "Dask": ["--cluster", address]}
            for turn in range(rounds):
                for name in sorted(options, reverse=turn % 2 == 0):  # each goes first in turn
                    run = harness.fresh("cluster/run")
                    seconds[name].append(harness.run_recipe(run, recipe, *options[name]).seconds)
                    files = json.loads((run / "out" / "manifest.json").read_text())["files"]
                    outputs.add(json.dumps([files[n] for n in files if n.startswith("train/")]))
    finally:
        harness.stop_server()
    local, dask = (median(seconds[name]) for name in ("local", "Dask"))
    row = [
        round(source.stat().st_size / 1e6),
        local,
        dask,
        f"{dask / local:.2f}",
        len(outputs) == 1,
    ]
    shutil.rmtree(folder)
    harness.print_table(
        f"`pretrain` on two Dask workers (medians of {rounds})",
        ["MB", "Local seconds", "Dask seconds", "Dask / local", "The same bytes"],
        [row],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
