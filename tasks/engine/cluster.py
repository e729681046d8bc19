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
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.workspace import Workspace
from tokenkiln.tasks.engine import cluster_node
from tokenkiln.tasks.engine.block_references import load_block, names_block
from tokenkiln.tasks.engine.prefect_ui import log

Result = TypeVar("Result")
_RUNNER_SETTINGS = {"address", "cluster_class", "cluster_kwargs", "adapt_kwargs"}
_LEAST_IN_FLIGHT = 32  # workers may still be joining, and an adaptive cluster grows with its queue
_shared: ContextVar["Cluster | None"] = ContextVar("shared_cluster", default=None)


class Cluster:
    """A pool whose processes are on Dask's workers. Dask itself reruns a lost worker's calls."""

    def __init__(self, client: Any, driver: cluster_node.Driver, size: int | None) -> None:
        self._client, self._driver = client, driver
        self._futures: set[Any] = set()
        self._closed = False
        threads = sum(client.nthreads().values())
        self.size = size or max(threads, _LEAST_IN_FLIGHT)
        if not threads:
            log("The Dask cluster has no workers yet. Tasks will wait for them.", is_urgent=True)

    @property
    def gpus(self) -> int:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return int(sum(worker["resources"].get("GPU", 0) for worker in workers))

    def call(self, function: Callable[..., Result], *args: Any, on_gpu: bool = False) -> Result:
        from distributed import KilledWorker

        if self._closed:
            raise TokenkilnError("The run was stopped.")
        future = self._client.submit(
            cluster_node.perform,
            self._driver,
            on_gpu,
            pickle.dumps((function, args)),
            key=f"tokenkiln-{uuid.uuid4().hex}",
            resources={"GPU": 1} if on_gpu else None,
        )
        self._futures.add(future)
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
        return cast(Result, pickle.loads(outcome))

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
        is_shared = not is_bucket(workspace.address)
        driver = cluster_node.Driver(marker, os.getcwd(), VERSION, is_shared)
        cluster = Cluster(client, driver, compute.workers)
        stack.callback(cluster.close)
        stack.callback(_shared.reset, _shared.set(cluster))
        yield cluster
