"""Runs each bench_NAME.py. A module's `main()` prints its tables; `NAME.part` runs one function."""

import os
import pkgutil
import platform
import subprocess
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import HERE, stop_server

SOURCES = ("src", "flows", "tasks", "blocks")
NAMES = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name.startswith("bench_")
]


def main(wanted: list[str]) -> None:
    chosen = [name.partition(".") for name in wanted or [n for n in NAMES if n != "large"]]
    if any(name not in NAMES for name, _, _ in chosen):
        sys.exit(f"usage: python -m benchmarks [{' | '.join(NAMES)}]...")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    # As pip does for an installed package, the peers included.
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", *SOURCES], cwd=HERE.parent, check=True
    )
    try:
        for name, _, part in chosen:
            getattr(import_module(f"benchmarks.bench_{name}"), part or "main")()
    finally:
        stop_server()


if __name__ == "__main__":
    main(sys.argv[1:])
