"""What orchestration costs: 5,000 shards so small that their own work is next to nothing.

The peer is the floor: the same flow with each job done in turn in one process, with no Prefect
task, no worker and no server. Run it alone with a shard count: python -m
benchmarks.bench_orchestration 500
"""

import json
import random
import sys
import time
from pathlib import Path

import psutil

from benchmarks import harness

SHARDS = 5000
_SHARD_BYTES = 2048
_COMMAND = """
import atexit, resource
from tokenkiln.cli.app import main
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
main()
"""  # `tokenkiln`, which then prints the peak memory of its own process, in kB
_FLOOR = f"""
import sys, time
from pathlib import Path
from tests.support import Project
import tokenkiln.flows.pretraining
started = time.perf_counter()
folder, corpus, tokenizer = sys.argv[1:]
Project(Path(folder), None).call(sources=[corpus], tokenizer=tokenizer, shard_bytes={_SHARD_BYTES})
print(time.perf_counter() - started)
"""


def write_corpus(path: Path, shards: int) -> Path:
    rng, words = (
        random.Random(0),
        ["the", "kiln", "fires", "clay", "slowly", "and", "glaze", "melts", "over", "every", "pot"],
    )
    with path.open("w") as file:
        while file.tell() < 1.04 * shards * _SHARD_BYTES:  # shards run a little over their size
            text = f"{file.tell()} {' '.join(rng.choices(words, k=20))}"
            file.write(json.dumps({"text": text}) + "\n")
    return path


def server_cpu_seconds() -> float:
    address = json.loads((harness.WORK / "home" / "server" / "address.json").read_text())
    return sum(psutil.Process(address["pid"]).cpu_times()[:2])


def settle() -> None:
    """Wait until the server has recorded the last run, so that the next doesn't pay for it."""
    while True:
        before = server_cpu_seconds()
        time.sleep(1)
        if server_cpu_seconds() - before < 0.2:
            return


def measure_run(name: str, folder: Path, corpus: Path) -> list[object]:
    recipe: dict[str, object] = {"flow": "pretrain", "sources": [corpus], "tokenizer": harness.GPT2}
    recipe |= {"shard_bytes": _SHARD_BYTES, "output": "out", "run": {"workspace": "workspace"}}
    (folder / "recipe.yaml").write_text(json.dumps(recipe, default=str))
    before = server_cpu_seconds()
    run = harness.measure(sys.executable, "-c", _COMMAND, "run", folder / "recipe.yaml", "--json")
    summary, driver_kb = run.stdout.splitlines()
    settle()
    tasks = sum(sum(row.values()) for row in json.loads(summary)["stages"].values())
    server_ms = 1000 * (server_cpu_seconds() - before) / tasks
    return [name, tasks, run.seconds, 1000 * run.seconds / tasks, server_ms, int(driver_kb) / 1000]


def main(shards: int = SHARDS) -> None:
    harness.start_server()
    try:
        rows = []
        for count in (shards // 10, shards):
            folder = harness.fresh(f"orchestration-{count}")
            corpus = write_corpus(folder / "corpus.jsonl", count)
            rows.append(measure_run(f"{count:,} shards, cold", folder, corpus))
        rows.append(measure_run(f"{shards:,} shards, all cached", folder, corpus))
    finally:
        harness.stop_server()
    alone = harness.fresh("orchestration-floor")
    floor = harness.measure(sys.executable, "-c", _FLOOR, alone, corpus, harness.GPT2)
    tasks, seconds = rows[-1][1], float(floor.stdout)
    rows.append(
        ["no orchestration, cold", tasks, seconds, 1000 * seconds / tasks, "", floor.peak_mb]
    )
    harness.print_table(
        "Orchestration (times include start-up and the tasks' own work)",
        ["run", "tasks", "seconds", "ms a task", "server CPU ms a task", "driver's peak MB"],
        rows,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
