"""Runs each bench_NAME.py. A module's `main()` prints its tables; `NAME.part` runs one function."""

import os
import pkgutil
import platform
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import stop_server

NAMES = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name.startswith("bench_")
]


def main(wanted: list[str]) -> None:
    chosen = [name.partition(".") for name in wanted or NAMES]
    if any(name not in NAMES for name, _, _ in chosen):
        sys.exit(f"usage: python -m benchmarks [{' | '.join(NAMES)}]...")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    try:
        for name, _, part in chosen:
            getattr(import_module(f"benchmarks.bench_{name}"), part or "main")()
    finally:
        stop_server()


if __name__ == "__main__":
    main(sys.argv[1:])
