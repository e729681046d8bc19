"""One run of a flow: its workspace, its workers, and its jobs as Prefect tasks."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture
from prefect.states import Completed
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from tokenkiln.errors import TransientError
from tokenkiln.home import default_workspace
from tokenkiln.output.publishing import check_before_run
from tokenkiln.progress import listener
from tokenkiln.recipes import Recipe, RunOptions
from tokenkiln.records.account import Account
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.summary import StageCounts
from tokenkiln.tasks.connection import watched_run
from tokenkiln.workers import WorkerPool, worker_pool

Result = TypeVar("Result")
_RETRY_DELAYS = [1.0, 4.0, 15.0]


class Work:
    """What one Prefect task does. Opaque, so that Prefect neither walks nor stores its data."""

    label = ""
    size = 0

    def perform(self) -> tuple[Any, bool]:
        """The result, and whether it was there already."""
        raise NotImplementedError


class _Build(Work):
    def __init__(self, job: Job, workspace: Workspace, pool: WorkerPool) -> None:
        self.job, self.workspace, self.pool = job, workspace, pool
        self.label, self.size = job.label, job.size

    def perform(self) -> tuple[Entry, bool]:
        if early := self.pool.take_early(self.job.key):
            return early.result(), False
        if found := self.workspace.lookup(self.job):
            return found, True
        return self.pool.call(self.workspace.build, self.job), False


class _Call(Work):
    def __init__(self, label: str, pool: WorkerPool, *call: Any) -> None:
        self.label, self.pool, self.call = label, pool, call

    def perform(self) -> tuple[Any, bool]:
        early = self.pool.take_early(self.call)
        return early.result() if early else self.pool.call(*self.call), False


class _Outcome:
    def __init__(self, result: Any, was_cached: bool) -> None:
        self.result, self.was_cached = result, was_cached


def _perform(work: Work) -> State[Any]:
    outcome = _Outcome(*work.perform())
    return Completed(name="Cached" if outcome.was_cached else "Completed", data=outcome)


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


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

    def __init__(self, workspace: Workspace, pool: WorkerPool, runner: TaskRunner[Any]) -> None:
        self.workspace, self.pool, self._runner = workspace, pool, runner
        self.account = Account()
        self.stages: dict[str, StageCounts] = defaultdict(StageCounts)

    def build_all(self, jobs: Iterable[Job]) -> list[Entry]:
        """Each job's entry, in order: found in the workspace, or built. Jobs are of one stage."""
        listed = list(jobs)
        if not listed:
            return []
        works = [_Build(job, self.workspace, self.pool) for job in listed]
        return self.perform_all(listed[0].stage.name, works)

    def build(self, job: Job) -> Entry:
        return self.build_all([job])[0]

    def call(self, name: str, label: str, function: Callable[..., Result], *args: Any) -> Result:
        """A retried task that is never cached, such as asking a server what is new."""
        outcome = self._submit(name, _Call(label, self.pool, function, *args)).result()
        return cast(Result, outcome.result)

    def perform_all(self, stage: str, works: Sequence[Work]) -> list[Any]:
        progress, counts, results = listener.get(), self.stages[stage], []
        progress.begin(stage, len(works), sum(work.size for work in works))
        for work, outcome in zip(works, self._outcomes(stage, works), strict=True):
            counts.cached += outcome.was_cached
            counts.built += not outcome.was_cached
            progress.advance(stage, work.size, outcome.was_cached)
            results.append(outcome.result)
        return results

    def _outcomes(self, stage: str, works: Sequence[Work]) -> Iterator[_Outcome]:
        pending: deque[PrefectFuture[Any]] = deque()
        for work in works:
            pending.append(self._submit(stage, work))
            if len(pending) > 16 * self.pool.size:  # a window keeps this process's memory flat
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _submit(self, name: str, work: Work) -> PrefectFuture[Any]:
        return cast(PrefectFuture[Any], self._runner.submit(_task(name), {"work": work}))


@contextmanager
def open_kiln(recipe: Recipe, run: RunOptions | None, stages: Sequence[str] = ()) -> Iterator[Kiln]:
    """Begin a run, inside a flow. The summary has a row for each of `stages`, used or not."""
    options = run or RunOptions()
    workspace = Workspace(Path(options.workspace or default_workspace()).absolute())
    check_before_run(Path(recipe.output), [workspace.root, Path.cwd()])
    with ExitStack() as stack:
        stack.enter_context(watched_run())
        pool = stack.enter_context(worker_pool(options.workers))
        # One thread more than workers, so that Prefect's bookkeeping never leaves one idle.
        runner: TaskRunner[Any] = stack.enter_context(
            ThreadPoolTaskRunner(max_workers=pool.size + 1)
        )
        kiln = Kiln(workspace, pool, runner)
        kiln.stages.update({name: StageCounts() for name in stages})
        try:
            yield kiln
        except BaseException:
            pool.close()  # before the runner waits for its threads
            raise
