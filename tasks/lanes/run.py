"""The run's devices and LLM servers, as model steps and translation use them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from prefect.context import FlowRunContext

from tokenkiln.base.progress import foretell, listener
from tokenkiln.models.answering import collect, count_requests, find_gaps
from tokenkiln.models.asking import ask_for_all
from tokenkiln.models.devices import Placement, find_devices
from tokenkiln.models.endpoint import Server
from tokenkiln.models.served_model import await_server, identify
from tokenkiln.records.account import Incident
from tokenkiln.store.answers import Answers
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.engine.prefect_ui import log

_REQUEST = "request"
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class RunLanes:
    kiln: Kiln

    @property
    def workspace(self) -> Workspace:
        return self.kiln.workspace

    @property
    def workers(self) -> int:
        return self.kiln.pool.size

    def place(self, devices: str | Sequence[str], *, needs_torch: bool = True) -> Placement:
        if not (cluster := self.kiln.cluster):
            found = find_devices(devices, needs_torch=needs_torch)
            return Placement(found[0].kind, found)
        if devices != "auto":
            return Placement("cpu" if "cpu" in devices else "cuda")
        if not cluster.gpus:
            cluster.call(int)  # an adaptive cluster has no worker to count until it has a task
        return Placement("cuda" if cluster.gpus else "cpu")

    def build_all(self, jobs: Sequence[Job], place: Placement) -> list[Entry]:
        if place.devices and FlowRunContext.get():
            from tokenkiln.tasks.lanes.devices import build_on_devices

            return build_on_devices(self.kiln, jobs, place.devices)
        on_gpus, cluster = place.kind == "cuda", self.kiln.cluster
        if on_gpus and cluster and not cluster.gpus and not all(map(self.workspace.lookup, jobs)):
            log("No Dask worker has the resource GPU yet. The model waits for one.", is_urgent=True)
        return self.kiln.build_all(jobs, on_gpus=on_gpus)

    def served(self, server: Server, asker: str) -> tuple[Server, Answers]:
        asking = (identify, server, Answers(self.workspace))
        server, answers, is_further = self.kiln.call("identify", server.model, *asking)
        if is_further:
            self.kiln.account.warnings.append(
                Incident(
                    f"{asker}: '{server.model}' at this server isn't known to be the model that "
                    "answered under that name before, so it is asked anew."
                )
            )
        return server, answers

    def answer(self, requests: Sequence[FileRef], server: Server, asker: str) -> list[Entry]:
        """One process asks for every file, so that no file's last answer leaves the server idle."""
        kiln, (server, answers) = self.kiln, self.served(server, asker)
        jobs = [collect(file, {}, answers) for file in requests]
        found = [self.workspace.lookup(job) for job in jobs]
        open_at = [at for at, entry in enumerate(found) if not entry]
        files = [requests[at] for at in open_at]
        counts = kiln.call("count", "requests", count_requests, files, server, answers)
        is_up = server.weights is not None
        unasked = counts.unasked if is_up or counts.unasked > counts.doubtful else 0
        stored = counts.answered + sum(e.facts["usage"].get("answers", 0) for e in found if e)
        foretell(lambda: f"{asker} will make {unasked:,} request(s); {stored:,} are answered.")
        if unasked:
            kiln.expect(jobs)
            if not is_up:  # no answer may be stored before it is known whose it is
                kiln.call("wait", asker, await_server, server)
                return self.answer(requests, server, asker)
            with self._progress(unasked) as tally:
                kiln.call("ask", asker, ask_for_all, files, server, answers, stored > 0, tally)
        kiln.stages[_REQUEST].built += unasked
        kiln.stages[_REQUEST].cached += stored
        gaps = kiln.call("check", "answers", find_gaps, files, answers) if files else []
        for at, gap in zip(open_at, gaps, strict=True):
            jobs[at] = collect(requests[at], gap, answers)
        return self.build_beside_answers(jobs)

    def build_beside_answers(self, jobs: Sequence[Job]) -> list[Entry]:
        kiln = self.kiln
        return list(map(kiln.build, jobs)) if kiln.cluster else kiln.build_all(jobs)

    @contextmanager
    def _progress(self, requests: int) -> Iterator[Path]:
        """A file whose growth, a byte for each request, moves the bars."""
        listeners, has_ended = (listener.get(), self.kiln.reporter), Event()

        def follow(tally: Path) -> None:
            with tally.open("rb", buffering=0) as marks:
                is_last = False
                while not is_last:
                    is_last = has_ended.wait(_POLL_SECONDS)
                    for _ in marks.read():
                        for progress in listeners:
                            progress.advance(_REQUEST, 0, False)

        for progress in listeners:
            progress.begin(_REQUEST, requests, 0)
        with self.workspace.scratch() as scratch, ThreadPoolExecutor(1) as thread:
            (tally := scratch / "tally").touch()
            thread.submit(follow, tally)
            try:
                yield tally
            finally:
                has_ended.set()
