"""Doing a run's work on a Dask cluster.

The Prefect tasks stay in the flow's process and send only their work, so the cluster needs no route
to the Prefect server and none of its credentials.
"""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

from tokenkiln.base.errors import RecipeError, TokenkilnError, TransientError, require_extra
from tokenkiln.base.version import VERSION
from tokenkiln.blocks import ComputeBlock
from tokenkiln.recipes.common import RunOptions
from tokenkiln.store.uploads import NotOnWorker, Uploads
from tokenkiln.store.workspace import Workspace
from tokenkiln.tasks.engine import cluster_node
from tokenkiln.tasks.engine.block_references import load_block, names_block
from tokenkiln.tasks.engine.prefect_ui import log
from tokenkiln.tasks.engine.workers import WorkerPool, worker_pool

Result = TypeVar("Result")
_RUNNER_SETTINGS = {"address", "cluster_class", "cluster_kwargs", "adapt_kwargs"}
_LEAST_IN_FLIGHT = 32  # workers may still be joining, and an adaptive cluster grows with its queue
_MOST_ROUNDS = 8  # of a task asking for files; code that reads one for each row would never end
_shared: ContextVar["Cluster | None"] = ContextVar("shared_cluster", default=None)


class Cluster:
    """A pool whose processes are on Dask's workers. Dask itself reruns a lost worker's calls."""

    def __init__(
        self,
        client: Any,
        driver: cluster_node.Driver,
        size: int | None,
        uploads: Uploads,
        pool: WorkerPool,
    ) -> None:
        self._client, self._driver, self._uploads, self._pool = client, driver, uploads, pool
        self._told: set[str] = set()
        self._futures: set[Any] = set()
        self._closed = False
        threads = sum(client.nthreads().values())
        self.size = size or max(threads, _LEAST_IN_FLIGHT)
        # Their processes import while the flow finds its sources.
        self._futures.update(self._submit(pickle.dumps((int, ()))) for _ in range(threads))
        if not threads:
            log("The Dask cluster has no workers yet. Tasks will wait for them.", is_urgent=True)

    @property
    def gpus(self) -> int:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return int(sum(worker["resources"].get("GPU", 0) for worker in workers))

    def call(self, function: Callable[..., Result], *args: Any, on_gpu: bool = False) -> Result:
        """On a worker, with the files that it needs. On this machine if they can't be sent."""
        for _ in range(_MOST_ROUNDS):
            try:
                return cast(Result, self._send(self._uploads.pickled((function, args)), on_gpu))
            except NotOnWorker as lack:
                reason, owner = str(lack), lack.owner
                if not lack.wanted:
                    break
                self._uploads.add(lack)
        if (owner or reason) not in self._told:
            self._told.add(owner or reason)
            log(f"{reason} Such tasks run on this machine.", is_urgent=True)
        return self._pool.call(function, *args)

    def _send(self, payload: bytes, on_gpu: bool) -> Any:
        from distributed import KilledWorker

        if self._closed:
            raise TokenkilnError("The run was stopped.")
        self._futures.add(future := self._submit(payload, on_gpu))
        try:
            outcome = future.result()
        except (KilledWorker, CancelledError, OSError) as error:
            if self._closed:
                raise TokenkilnError("The run was stopped.") from None
            raise TransientError(
                f"The Dask cluster lost a task ({error}). See its scheduler's and workers' logs."
            ) from error
        finally:
            self._futures.discard(future)
        if isinstance(outcome, Exception):
            raise outcome
        return pickle.loads(outcome)

    def _submit(self, payload: bytes, on_gpu: bool = False) -> Any:
        return self._client.submit(
            cluster_node.perform,
            self._driver,
            on_gpu,
            payload,
            key=f"tokenkiln-{uuid.uuid4().hex}",
            resources={"GPU": 1} if on_gpu else None,
        )

    def sees(self, folder: Path) -> bool:
        """Whether every worker has this very folder, and not just one of the same name."""
        marker = folder / f".{uuid.uuid4().hex}"
        marker.touch()
        try:
            answers = self._client.run(os.path.exists, str(marker), on_error="return")
        finally:
            marker.unlink()
        return bool(answers) and all(answer is True for answer in answers.values())

    def close(self) -> None:
        """Drop this run's queued calls and kill its processes. Other runs go on."""
        if not self._closed:
            self._closed = True
            with suppress(Exception):  # the cluster may be what failed
                self._client.cancel(list(self._futures))
                self._client.run(cluster_node.end_run, self._driver.marker, on_error="ignore")


def compute_of(options: RunOptions) -> ComputeBlock:
    if not names_block(options.cluster):
        return ComputeBlock(address=options.cluster, workers=options.workers)
    saved = load_block(ComputeBlock, str(options.cluster))
    return saved.model_copy(update={"workers": options.workers or saved.workers})


@contextmanager
def open_cluster(compute: ComputeBlock, workspace: Workspace) -> Iterator[Cluster | None]:
    """The cluster of an enclosing flow, or else the block's, if it has one."""
    if _shared.get() or not (compute.address or compute.cluster_class):
        yield _shared.get()
        return
    require_extra("dask", "prefect_dask")
    from prefect_dask.task_runners import DaskTaskRunner

    with ExitStack() as stack:
        try:
            runner = DaskTaskRunner(
                **compute.model_dump(include=_RUNNER_SETTINGS, exclude_none=True)
            )
            client = stack.enter_context(runner).client
        except OSError as error:
            raise TokenkilnError(
                f"Can't reach the Dask cluster {compute.address or compute.cluster_class}: "
                f"{error}. Check `cluster`, and that its scheduler is running."
            ) from error
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise RecipeError(f"Can't use that Dask cluster: {error}. Check `cluster`.") from error
        marker = stack.enter_context(workspace.scratch()) / "driver"
        marker.touch()
        uploads = Uploads(workspace)
        driver = cluster_node.Driver(marker, os.getcwd(), VERSION, not uploads.are_needed)
        pool = stack.enter_context(worker_pool(None))  # the run's own pool will be this one
        cluster = Cluster(client, driver, compute.workers, uploads, pool)
        stack.callback(cluster.close)
        stack.callback(_shared.reset, _shared.set(cluster))
        yield cluster
