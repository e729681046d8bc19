"""Lanes: a sub-flow for each device, in a process of its own, claiming chunks.

Prefect's run_flow_in_subprocess doesn't serve: it runs the caller's script again unless that has
a main guard, and its children outlive a killed parent. Our workers do neither.
"""

import pickle
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from itertools import takewhile
from threading import Event
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import hydrated_context, serialize_context
from prefect.runtime import flow_run
from prefect.states import Crashed

from tokenkiln.base.cores import available_cores
from tokenkiln.base.errors import TokenkilnError, TransientError
from tokenkiln.base.progress import listener
from tokenkiln.models.devices import Device
from tokenkiln.records.account import Incident
from tokenkiln.server.internals import flush_reports
from tokenkiln.store.locks import locked
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.tasks.engine.connection import watched_run
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.engine.workers import WorkerPool

_MOST_FRUITLESS_STARTS = 3
_POLL_SECONDS = 0.25
_CHUNKS_IN_HAND = 2  # so that the model has work while one is being prepared or checked


def build_on_devices(kiln: Kiln, jobs: Sequence[Job], devices: Sequence[Device]) -> list[Entry]:
    """Each job's entry. They are of one stage, and devices start only if one is missing."""
    kiln.expect(jobs)
    found = [kiln.workspace.lookup(job) for job in jobs]
    kiln.build_all(job for job, entry in zip(jobs, found, strict=True) if entry)
    missing = [job for job, entry in zip(jobs, found, strict=True) if not entry]
    built = _Supervisor(kiln, missing).run(devices) if missing else {}
    return [entry or built[job.key] for job, entry in zip(jobs, found, strict=True)]


@dataclass(frozen=True)
class _Assignment:
    device: Device
    threads: int
    run_name: str
    jobs: list[Job]
    workspace: Workspace
    parent_context: bytes


class _Supervisor:
    """The parent's side. It believes the workspace, not the devices, about what is done."""

    def __init__(self, kiln: Kiln, jobs: list[Job]) -> None:
        self.kiln, self.pending, self.stage = kiln, jobs, jobs[0].name
        self.built: dict[str, Entry] = {}
        self.listeners = (listener.get(), kiln.reporter)

    def run(self, devices: Sequence[Device]) -> dict[str, Entry]:
        for progress in self.listeners:
            progress.begin(self.stage, len(self.pending), sum(job.size for job in self.pending))
        fruitless = 0
        while self.pending:
            before = len(self.pending)
            errors = self._start(devices)
            fruitless = fruitless + 1 if len(self.pending) == before else 0
            lasting = [error for error in errors.values() if not isinstance(error, TransientError)]
            if self.pending and (lasting or fruitless == _MOST_FRUITLESS_STARTS):
                lost = TransientError("Finished chunks keep vanishing from the workspace.")
                raise next(iter([*lasting, *errors.values()]), lost)
            self.kiln.account.warnings += [
                Incident(f"{name} stopped, and its chunks were taken over: {error}")
                for name, error in errors.items()
            ]
        return self.built

    def _start(self, devices: Sequence[Device]) -> dict[str, BaseException]:
        """Run every device until no chunk is left, or no device. Returns why any stopped."""
        context, futures = cloudpickle.dumps(serialize_context()), dict[str, Future[None]]()
        cores = max(1, min(self.kiln.pool.size, available_cores()) // len(devices))
        with ExitStack() as stack:
            threads = stack.enter_context(ThreadPoolExecutor(len(devices)))
            stack.callback(_mark_dead_sub_flows)
            for number, device in enumerate(devices):
                name = device.name + (f" #{number}" if devices.count(device) > 1 else "")
                work = _Assignment(device, cores, name, self.pending, self.kiln.workspace, context)
                process = WorkerPool(1)
                stack.callback(process.close)
                futures[name] = threads.submit(process.call, _serve_device, work)
            while wait(futures.values(), _POLL_SECONDS).not_done:
                if self.kiln.reporter.was_cancelled:
                    raise TokenkilnError("The run was stopped.")
                self._collect(8 * len(devices))  # they claim in order
        self._collect(len(self.pending))
        return {name: error for name, future in futures.items() if (error := future.exception())}

    def _collect(self, first: int) -> None:
        for job in self.pending[:first]:
            if entry := self.kiln.workspace.lookup(job):
                self.built[job.key] = entry
                self.kiln.stages[self.stage].built += 1
                for progress in self.listeners:
                    progress.advance(self.stage, job.size, False)
        left = [job for job in self.pending[:first] if job.key not in self.built]
        self.pending = left + self.pending[first:]


def _mark_dead_sub_flows() -> None:
    """A killed process can't report its own end, and would show as Running for ever."""
    unfinished = FlowRunFilter.model_validate(
        {
            "parent_flow_run_id": {"any_": [flow_run.id]},
            "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
        }
    )
    with suppress(Exception), get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=unfinished):
            state: Any = Crashed(message="The device's process died.")
            client.set_flow_run_state(run.id, state, force=True)


def _serve_device(work: _Assignment) -> None:
    """The whole life of a device's process."""
    work.device.pin(work.threads)
    stage, has_failed = work.jobs[0].name, Event()

    # The jobs stay out of the parameters, which Prefect would store.
    @task(name=stage, task_run_name=stage + " {chunk}", cache_policy=NO_CACHE, persist_result=False)
    def build(chunk: str, number: int) -> None:
        work.workspace.build(work.jobs[number])

    def take_turns() -> None:
        try:
            with closing(claims(work.jobs, work.workspace)) as numbers:
                for number in takewhile(lambda _: not has_failed.is_set(), numbers):
                    build(work.jobs[number].label, number)
        except BaseException:
            has_failed.set()
            raise

    @flow(name="lane", flow_run_name=stage + " on {device}", persist_result=False)
    def work_on(device: str) -> None:
        with watched_run(), ThreadPoolExecutor(_CHUNKS_IN_HAND) as hands:
            turns = [hands.submit(copy_context().run, take_turns) for _ in range(_CHUNKS_IN_HAND)]
        for turn in turns:
            turn.result()

    try:
        with hydrated_context(pickle.loads(work.parent_context)):
            work_on(work.run_name)
    finally:  # the process is killed once it answers
        flush_reports()


def claims(jobs: Sequence[Job], workspace: Workspace) -> Generator[int, None, None]:
    """The numbers of unbuilt jobs, each claimed until the next is asked for.

    A second pass waits for the other devices' claims, and so takes over those of a dead one.
    """
    for patient in (False, True):
        for number, job in enumerate(jobs):
            with _claim(job, workspace, patient) as is_mine:
                if is_mine and not workspace.lookup(job):
                    yield number


@contextmanager
def _claim(job: Job, workspace: Workspace, patient: bool) -> Iterator[bool]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(workspace.root / "locks" / f"claim-{job.key}", wait=patient))
        except BlockingIOError:
            is_mine = False
        else:
            is_mine = True
        yield is_mine
