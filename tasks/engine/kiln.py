"""One run of a flow: its workspace, its workers, and its jobs as Prefect tasks."""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import starmap
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture
from prefect.states import Cancelled, Completed
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from tokenkiln.base.errors import TokenkilnError, TransientError
from tokenkiln.base.progress import listener
from tokenkiln.base.summary import StageCounts
from tokenkiln.output.destination import Destination
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.records.account import Account
from tokenkiln.server.internals import forget_task
from tokenkiln.sources.corpus import Corpus
from tokenkiln.sources.place import source_names
from tokenkiln.store.addresses import workspace_at
from tokenkiln.store.chains import Chain
from tokenkiln.store.history import Inputs
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.tasks.engine.prefect_ui import STEPS, Reporter, log
from tokenkiln.tasks.engine.work import Build, Call, Follow, Several, Work
from tokenkiln.tasks.engine.workers import WorkerPool, worker_pool

if TYPE_CHECKING:
    from tokenkiln.tasks.engine.cluster import Cluster

__all__ = ["Kiln", "RunCancelled", "Work", "kiln_maker", "open_kiln", "workspace_of"]

Result = TypeVar("Result")
_RETRY_DELAYS = [1.0, 4.0, 15.0]
_MOST_TASKS = 1000  # in a stage; more would cost the server much and tell nobody anything
_FEW_TASKS, _TASK_BYTES = 64, 2**22  # past so many, jobs on less than this share a task
_LONG_STAGE_SECONDS = 60  # after this, new workers cost next to nothing


class RunCancelled(TokenkilnError):
    """Someone pressed Cancel."""

    def __init__(self, message: str = "The run was cancelled. To go on, run it again.") -> None:
        super().__init__(message)


class _Outcome:
    def __init__(self, result: Any, was_cached: bool) -> None:
        self.result, self.was_cached = result, was_cached


def _perform(work: Work, stopped: Event) -> State[Any]:
    try:
        outcome = _Outcome(*work.perform())
    except Exception as error:
        if stopped.is_set():  # its worker was killed, for another's failure or by Cancel
            return Cancelled(message="The run was stopped.", data=error)
        raise
    return Completed(name="Cached" if outcome.was_cached else "Completed", data=outcome)


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A line for each task that went well would bury the rest, and costs a tenth of the task."""
    return record.levelno > logging.INFO or not _submitting.get()


_submitting = ContextVar("submitting", default=False)  # a task keeps its submitter's context
logging.getLogger("prefect.task_runs").addFilter(_is_worth_logging)


@cache
def _task(name: str) -> Task[..., Any]:
    """Prefect's own result cache is off: the workspace's entries are the one record of work."""
    return Task(
        _perform,
        name=name,
        task_run_name=f"{name} {{work.label}}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_DELAYS),
        retry_delay_seconds=_RETRY_DELAYS,
        retry_condition_fn=_is_transient,
    )


class Kiln:
    """Flows and the steps that they share get all their work done through this."""

    def __init__(
        self,
        workspace: Workspace,
        pool: WorkerPool,
        runner: TaskRunner[Any],
        cluster: "Cluster | None" = None,
        reporter: Reporter | None = None,
    ) -> None:
        self.workspace, self.pool, self._runner, self.cluster = workspace, pool, runner, cluster
        self.reporter = reporter or Reporter("", ())
        self.account = Account()
        self.corpus = Corpus()
        """The run's rows so far, for `tokenkiln try`, which may stop the flow."""
        self.stages: dict[str, StageCounts] = defaultdict(StageCounts)
        self.inputs = Inputs()
        self.written: list[list[Job]] = []
        """The jobs that wrote the formats, whose files go once they are published."""
        self._stopped = Event()

    def build_all(self, jobs: Iterable[Job], *, on_gpus: bool = False) -> list[Entry]:
        """Each job's entry, in order: found in the workspace, or built. Jobs are of one stage.

        With `on_gpus`, each waits for one of the cluster's GPUs, and holds it.
        """
        if not self.cluster:
            return self._build(list(jobs), self.pool.call)
        return self._build(list(jobs), partial(self.cluster.call, on_gpu=on_gpus))

    def build(self, job: Job) -> Entry:
        """One job, on this machine: it may read a download that the cluster can't see."""
        return self._build([job], self.pool.call)[0]

    def follow_all(self, chains: Sequence[Chain[Result]]) -> list[Result]:
        """Each chain's result, in order. A chain is one task, and its jobs count by their names."""
        call = (self.cluster or self.pool).call
        followed = self.perform_all(
            STEPS, [Follow(chain, self.workspace, call) for chain in chains]
        )
        by_step: dict[str, StageCounts] = defaultdict(StageCounts)
        links = [link for _, of_chain in followed for link in of_chain]
        self.inputs.note_links(links)
        tally = Counter((link.step, link.name, link.was_built) for link in links)
        for (step, name, was_built), count in tally.items():
            for counts in (self.stages[name], by_step[f"{step} {name}".strip()]):
                counts.built += count * was_built
                counts.cached += count * (not was_built)
        for name, counts in by_step.items():
            log(f"{name}: finished, {counts.built:,} built, {counts.cached:,} cached")
        return [result for result, _ in followed]

    def spread(
        self,
        function: Callable[..., Result],
        calls: Sequence[tuple[Any, ...]],
        *,
        on_this_machine: bool = False,
    ) -> list[Result]:
        """Make these calls on the workers, as part of the task or the flow that asks."""
        executor = self.pool if on_this_machine else self.cluster or self.pool
        with ThreadPoolExecutor(executor.size) as threads:
            return list(threads.map(lambda arguments: executor.call(function, *arguments), calls))

    def expect(self, jobs: Sequence[Job]) -> None:
        """Announce jobs that are built by other means than `build_all`, for `tokenkiln plan`."""
        self.inputs.note(jobs)

    def call(self, name: str, label: str, function: Callable[..., Result], *args: Any) -> Result:
        """A retried task that is never cached, such as asking a server what is new."""
        self.inputs.outside += 1
        outcome = self._collect(self._submit(name, Call(label, self.pool, function, *args)))
        return cast(Result, outcome.result)

    def perform_all(self, stage: str, works: Sequence[Work]) -> list[Any]:
        listeners, counts, results = (listener.get(), self.reporter), self.stages[stage], []
        started = time.monotonic()
        for progress in listeners:
            progress.begin(stage, len(works), sum(work.size for work in works))
        for work, outcome in zip(works, self._outcomes(stage, works), strict=True):
            counts.cached += outcome.was_cached
            counts.built += not outcome.was_cached
            for progress in listeners:
                progress.advance(stage, work.size, outcome.was_cached)
            results.append(outcome.result)
        if time.monotonic() - started > _LONG_STAGE_SECONDS:
            self.pool.renew()
        return results

    @contextmanager
    def counting_in(self, account: Account) -> Iterator[None]:
        """For rows that are counted apart from the run's."""
        whole, self.account = self.account, account
        try:
            yield
        finally:
            self.account = whole

    def stop_work(self) -> None:
        self._stopped.set()
        self.pool.close()
        if self.cluster:
            self.cluster.close()

    def _build(self, jobs: list[Job], call: Callable[..., Entry]) -> list[Entry]:
        self.expect(jobs)
        works = [Build(job, self.workspace, call) for job in jobs]
        return self.perform_all(jobs[0].name, works) if jobs else []

    def _outcomes(self, stage: str, works: Sequence[Work]) -> Iterator[_Outcome]:
        workers = (self.cluster or self.pool).size
        wanted = max(_FEW_TASKS, 16 * workers, sum(work.size for work in works) // _TASK_BYTES)
        each = math.ceil(len(works) / max(min(wanted, _MOST_TASKS), 4 * workers))
        if each <= 1:
            yield from self._in_tasks(stage, works)
            return
        groups = [Several(works[at : at + each]) for at in range(0, len(works), each)]
        for outcome in self._in_tasks(stage, groups):
            yield from starmap(_Outcome, outcome.result)

    def _in_tasks(self, stage: str, works: Sequence[Work]) -> Iterator[_Outcome]:
        pending: deque[PrefectFuture[Any]] = deque()
        window = 16 * (self.cluster or self.pool).size  # keeps this process's memory flat
        for work in works:
            pending.append(self._submit(stage, work))
            if len(pending) > window:
                yield self._collect(pending.popleft())
        while pending:
            yield self._collect(pending.popleft())

    def _collect(self, future: PrefectFuture[Any]) -> _Outcome:
        outcome: _Outcome = future.result()
        forget_task(self._runner, future, outcome)
        return outcome

    def _submit(self, name: str, work: Work) -> PrefectFuture[Any]:
        if self.reporter.was_cancelled:
            raise TokenkilnError("The run was stopped.")
        token = _submitting.set(True)
        try:
            arguments = {"work": work, "stopped": self._stopped}
            return cast(
                PrefectFuture[Any], self._runner.submit(_task(work.title or name), arguments)
            )
        finally:
            _submitting.reset(token)


KilnMaker = Callable[[Recipe, RunOptions, Sequence[str]], AbstractContextManager[Kiln]]
kiln_maker: ContextVar[KilnMaker | None] = ContextVar("kiln_maker", default=None)
"""Set while a flow is being planned, to give it a Kiln that builds nothing."""


def workspace_of(options: RunOptions) -> Workspace:
    return workspace_at(options.workspace)


def open_kiln(
    recipe: Recipe, run: RunOptions | None, stages: Sequence[str] = ()
) -> AbstractContextManager[Kiln]:
    """Begin a run, inside a flow. The summary has a row for each of `stages`, used or not."""
    return (kiln_maker.get() or _working_kiln)(recipe, run or RunOptions(), stages)


@contextmanager
def _working_kiln(recipe: Recipe, options: RunOptions, stages: Sequence[str]) -> Iterator[Kiln]:
    workspace, workers, cluster = workspace_of(options), options.workers, None
    destination = Destination(recipe.output, recipe.keep_versions, workspace)
    destination.check()
    with ExitStack() as stack:
        stack.enter_context(workspace.in_use(destination.address))
        if options.cluster:
            from tokenkiln.tasks.engine.cluster import compute_of, open_cluster

            compute = compute_of(options)
            cluster = stack.enter_context(open_cluster(compute, workspace))
            workers = None if cluster else compute.workers
        pool = stack.enter_context(worker_pool(workers))
        # One thread more than workers, so that Prefect's bookkeeping never leaves one idle.
        runner: TaskRunner[Any] = stack.enter_context(
            ThreadPoolTaskRunner(max_workers=(cluster or pool).size + 1)
        )
        kiln = Kiln(workspace, pool, runner, cluster, Reporter(recipe.output, stages))
        kiln.account = Account(source_names(recipe.all_sources))
        kiln.stages.update({name: StageCounts() for name in stages})
        stack.enter_context(kiln.reporter.running(kiln.stop_work))
        try:
            yield kiln
        except BaseException as error:
            kiln.stop_work()  # before the runner waits for its threads
            if kiln.reporter.was_cancelled:
                raise RunCancelled from error
            raise
        kiln.reporter.finish()
