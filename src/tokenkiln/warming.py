"""Getting workers ready while the main process is still importing Prefect."""

from importlib import import_module
from pathlib import Path
from typing import Any

from tokenkiln.workers import WorkerPool


def warm_up(pool: WorkerPool, values: dict[str, Any], recipe: Path) -> None:
    for _ in range(pool.size):
        pool.warm_up(_import_stages)


def _import_stages() -> None:
    for module in ("text.documents", "sources.loading", "records.ordering", "tokenizers.preparing"):
        import_module(f"tokenkiln.{module}")
