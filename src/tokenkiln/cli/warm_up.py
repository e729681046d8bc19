"""A worker loads a new tokenizer while the command imports Prefect, which saves over a second."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from tokenkiln.base.validation import validate
from tokenkiln.store.workspace import Workspace
from tokenkiln.tasks.engine.workers import WorkerPool


def warm_up(pool: WorkerPool, tokenizer: Any, recipe: Path, workspace: Workspace) -> None:
    def attempt() -> None:
        with suppress(Exception):  # the flow meets the same error, and reports it
            pool.call(_load_engines, tokenizer, recipe, workspace)

    Thread(target=attempt, daemon=True).start()


def _load_engines(tokenizer: Any, recipe: Path, workspace: Workspace) -> None:
    """The process keeps them. Nothing is stored, so the flow does what it would have done."""
    from tokenkiln.tokenizers.spec import TokenizerSpec
    from tokenkiln.tokenizers.stage import preparation

    given = tokenizer if isinstance(tokenizer, dict) else {"path": tokenizer}
    if not workspace.lookup(job := preparation(validate(TokenizerSpec, given, recipe))):
        with TemporaryDirectory() as folder:
            job.run(Path(folder))
