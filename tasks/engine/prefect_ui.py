"""What a run shows in the Prefect UI. A thread sends it, so that the work never waits for it."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import orjson
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger
from prefect.logging.loggers import flow_run_logger
from rich.filesize import decimal

from tokenkiln.base.progress import Progress, listener
from tokenkiln.base.summary import Summary
from tokenkiln.output.card import as_text, table
from tokenkiln.server.internals import flush_reports
from tokenkiln.tasks.engine.connection import is_being_cancelled, outer_runs

STEPS = "steps"
_TICK_SECONDS = 4.0
_PATIENCE_SECONDS = 30.0
_LONGEST_CARD = 200_000


def log(message: str, *, is_urgent: bool = False) -> None:
    """Write to the run's log, and its pipeline's. An urgent one also reaches whoever started it."""
    if FlowRunContext.get():
        for logger in (get_run_logger(), *map(flow_run_logger, outer_runs())):
            logger.info("%s", message)
    if is_urgent:
        listener.get().say(message)


def log_summary(summary: Summary) -> None:
    parts = {f"{name}: ": part for name, part in summary.parts.items()} or {"Records: ": summary}
    lines = [
        name + ", ".join(f"{count:,} {fate}" for fate, count in _fates(part))
        for name, part in parts.items()
    ]
    for name, figures in summary.splits.items():
        lines.append(f"{name}: {', '.join(f'{count:,} {what}' for what, count in figures.items())}")
    if summary.report:
        lines.append(f"Report: {summary.report}")
    log("\n".join(lines))
    if (context := FlowRunContext.get()) and context.flow_run and context.flow_run.deployment_id:
        flush_reports()  # an open page stops asking for logs when the run has ended


def _fates(summary: Summary) -> list[tuple[str, int]]:
    records = summary.records
    added = [("added", records.added)] * bool(records.added)
    dropped = [(f"dropped as {reason}", count) for reason, count in records.dropped.items()]
    return [("read", records.read), *added, ("kept", records.kept), *dropped]


def describe_parts(summary: Summary) -> None:
    """A pipeline's own artifact."""
    if (context := FlowRunContext.get()) and context.flow_run:
        rows = [
            {"recipe": name, "records": fate, "count": count}
            for name, part in summary.parts.items()
            for fate, count in _fates(part)
        ]
        with suppress(Exception):  # a missing artifact is no reason to fail a run
            data, title = orjson.dumps(rows).decode(), "Records kept and dropped, by recipe"
            artifact = ArtifactCreate(
                type="table", data=data, description=title, flow_run_id=context.flow_run.id
            )
            context.client.create_artifact(artifact)


@dataclass
class _Tally:
    tasks: int
    done: int = 0
    cached: int = 0
    began_at: float = field(default_factory=time.monotonic)


class Reporter(Progress):
    """Logs each stage, keeps a progress bar up to date, sends artifacts, and notices Cancel."""

    def __init__(self, output: str, stages: Sequence[str]) -> None:
        self.was_cancelled = False
        self._context = FlowRunContext.get()
        self._name = re.sub(r"[^a-z0-9]+", "-", Path(output).name.lower()).strip("-") or "output"
        self._stages, self._begun = {*stages, "publish"}, set[str]()
        self._stage, self._tallies = "starting", {"starting": _Tally(0)}
        self._logged_at = time.monotonic()
        self._bar: Any = None
        self._shown = (-1.0, "")
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def begin(self, stage: str, tasks: int, size: int) -> None:
        self._begun.add(stage)
        self._stage = stage
        self._tallies[stage] = _Tally(tasks)
        if tasks:
            log(f"{stage}: begun, {tasks:,} to do" + (f" ({decimal(size)})" if size else ""))

    def advance(self, stage: str, size: int, was_cached: bool) -> None:
        tally = self._tallies[stage]
        tally.done += 1
        tally.cached += was_cached
        if tally.done == tally.tasks and stage != STEPS:  # those are told step by step
            log(f"{stage}: finished, {tally.done - tally.cached:,} built, {tally.cached:,} cached")

    def describe(self, summary: Summary, card: str, outcome: str) -> None:
        """Send the run's artifacts. They are under way while the output is being copied."""
        fates = _fates(summary)
        rows = orjson.dumps([{"records": fate, "count": count} for fate, count in fates]).decode()
        self._send("records", "table", rows, "Records kept and dropped")
        self._send("reuse", "markdown", _reuse(summary, outcome), "Changes and cache reuse")
        if card:
            self._send("card", "markdown", card[:_LONGEST_CARD], "The data set's card")

    def finish(self) -> None:
        self._queue.put(lambda: self._show(100.0, "Done"))

    @contextmanager
    def running(self, stop_work: Callable[[], None]) -> Iterator[None]:
        if not self._context or not self._context.flow_run:
            yield
            return
        serve = partial(copy_context().run, self._serve, stop_work)  # the context names the server
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._queue.put(None)
            thread.join(_PATIENCE_SECONDS)

    def _serve(self, stop_work: Callable[[], None]) -> None:
        while True:
            with suppress(Exception):  # a missing artifact is no reason to fail a run
                try:
                    if (request := self._queue.get(timeout=_TICK_SECONDS)) is None:
                        return
                except Empty:
                    self._tick(stop_work)
                else:
                    request()

    def _tick(self, stop_work: Callable[[], None]) -> None:
        if is_being_cancelled(of_deployment=False):
            self.was_cancelled = True
            stop_work()
        stage, now = self._stage, time.monotonic()
        tally = self._tallies.get(stage, _Tally(0))
        stages_done = len(self._begun) - 1 + min(tally.done / max(tally.tasks, 1), 1)
        percent = 100 * stages_done / len(self._stages | self._begun)
        counts = f"{tally.done:,} of {tally.tasks:,} tasks"
        self._show(round(max(percent, self._shown[0], 0), 1), f"{as_text(stage)}: {counts}")
        # The lines grow sparser as a stage lasts, so that a day's has only about a hundred.
        seconds = now - tally.began_at
        if tally.done < tally.tasks and now - self._logged_at > seconds / 10:
            self._logged_at = now
            log(f"{stage}: {counts}, after {seconds:,.0f} s")

    def _show(self, percent: float, text: str) -> None:
        context: Any = self._context
        if self._bar is None:
            self._bar = self._create(None, "progress", percent, text)
        elif (percent, text) != self._shown:
            context.client.update_artifact(
                self._bar, ArtifactUpdate(data=percent, description=text)
            )
        self._shown = (percent, text)

    def _send(self, topic: str, kind: str, data: str, title: str) -> None:
        self._queue.put(lambda: self._create(f"{self._name[:100]}-{topic}", kind, data, title))

    def _create(self, key: str | None, kind: str, data: str | float, description: str) -> Any:
        context: Any = self._context
        artifact = ArtifactCreate(
            key=key, type=kind, data=data, description=description, flow_run_id=context.flow_run.id
        )
        return context.client.create_artifact(artifact).id


def _reuse(summary: Summary, outcome: str) -> str:
    rows = [(name, n.built, n.cached) for name, n in summary.stages.items() if n.built or n.cached]
    notes = [*(summary.changes.lines() if summary.changes else ()), *summary.warnings]
    bullets = "\n".join(f"- {as_text(note)}" for note in notes)
    if summary.report:
        outcome += f" The full report: {summary.report}"
    return f"{as_text(outcome)}\n\n{bullets}\n\n{table(['stage', 'built', 'cached'], rows)}\n"
