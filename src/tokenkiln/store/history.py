"""What the workspace keeps of an output's runs: inputs, settings, reports and trails."""

import os
import re
import socket
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import orjson

from tokenkiln.store.answer_files import STAGE as ANSWERS
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.chains import Link
from tokenkiln.store.files import digest_bytes, digest_json, read_json, remove, write_json
from tokenkiln.store.keys import is_built_in
from tokenkiln.store.notes import Notes
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Workspace

_TRAILS, _LATEST = "trails", "latest"
_LOAD, _NAMES = "load", "file names"
_OUR_NAME = re.compile(r"[0-9a-f]{32}(\.settings)?")


class Beginning(NamedTuple):
    """A run when its steps were prepared and its sources loaded."""

    digest: str
    outside: int


class Inputs:
    """For each stage, the digests that each of its arguments had. It never decides a cache hit."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[str, set[str]]] = {}
        self.keys: set[str] = set()
        """Of the jobs that were noted."""
        self.entries: set[str] = set()
        """STAGE/KEY of those that run no model and no user's code."""
        self.copies: set[str] = set()
        """Those among them that only copy the tokens."""
        self.outside = 0
        """Grows whenever the run reads something that is neither an entry nor our own code."""
        self.beginning: Beginning | None = None
        self.requests: set[tuple[Path, int]] = set()
        """The files of requests to LLMs, each with the number of its model."""

    def note(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.note_links([Link.of(job, was_built=False)])
            self.outside += job.name == _LOAD or not is_built_in(job.stage.function)
            if job.name == ANSWERS:
                self.requests.add((job.arguments["requests"].path, job.arguments["answers"].model))
            if job.name == _LOAD and "files" in job.arguments:
                names = self._seen[_LOAD].setdefault(_NAMES, set())
                names.update(file.name for file in job.arguments["files"])

    def note_links(self, links: Iterable[Link]) -> None:
        for link in links:
            self.keys.add(link.key)
            if link.cost == "outside":
                self.outside += 1
            else:
                self.entries.add(f"{link.name}/{link.key}")
            arguments = self._seen.setdefault(link.name, {})
            for name, digest in link.inputs.items():
                arguments.setdefault(name, set()).add(digest)

    @property
    def file_names(self) -> set[str]:
        return self._seen.get(_LOAD, {}).get(_NAMES, set())

    def new_in(self, job: Job) -> list[str] | None:
        """The job's arguments that no job of its stage had. None if the stage never ran."""
        if not (seen := self._seen.get(job.name)):
            return None
        return [name for name, digest in job.inputs.items() if digest not in seen.get(name, ())]

    def save(self, workspace: Workspace, output: str) -> None:
        stages = self._seen.items()
        listed = {stage: {name: sorted(seen[name]) for name in seen} for stage, seen in stages}
        write_json(_path(workspace, output), listed)

    @classmethod
    def load(cls, workspace: Workspace, output: str) -> "Inputs":
        inputs = cls()
        for stage, seen in read_json(_path(workspace, output)).items():
            inputs._seen[stage] = {name: set(digests) for name, digests in seen.items()}
        return inputs


def save_settings(workspace: Workspace, output: str, described: Any, settings: Any) -> None:
    """A manifest hides some of them, and the next run must be able to say which changed."""
    saved = {"of": digest_json(described), "settings": settings}
    write_json(_path(workspace, output).with_suffix(".settings"), saved)


def saved_settings(workspace: Workspace, output: str, described: Any) -> Any:
    """None unless this workspace wrote the output whose manifest has this recipe."""
    saved = read_json(_path(workspace, output).with_suffix(".settings"))
    return saved["settings"] if saved.get("of") == digest_json(described) else None


def reports_folder(workspace: Workspace, pages: Mapping[str, str]) -> Path:
    """By their content, so that no later run replaces the reports of this one."""
    return Path(str(workspace.root), "reports", digest_json(pages))


def save_reports(workspace: Workspace, pages: Mapping[str, str]) -> None:
    """The full reports of an output, by their names in it."""
    folder = reports_folder(workspace, pages)
    with workspace.scratch() as scratch:
        for name, page in pages.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / "page").write_text(page, "utf-8")
            (scratch / "page").replace(folder / name)


def save_trail(workspace: Workspace, version: str, trail: bytes) -> None:
    """By the digest of the output's manifest, so that each version has its own."""
    Notes(workspace, _TRAILS).write(version, trail)


def read_trail(workspace: Workspace, version: str) -> bytes:
    return Notes(workspace, _TRAILS).read(version)


def forget_trails(workspace: Workspace, versions: set[str]) -> None:
    trails = Notes(workspace, _TRAILS)
    for version in versions.intersection(trails.times()):
        trails.delete(version)


class Superseded(TypedDict):
    """What an earlier version of an output used, and the run after it did not."""

    version: str
    names: list[str]
    """As `LatestRun` has them."""
    entries: list[str]
    """Those that go with the version."""


@dataclass(frozen=True)
class LatestRun:
    """What the last run that published an output used, which `cache gc --superseded` keeps."""

    output: str
    names: list[str]
    """Its entries' keys, and the names of its trails and reports."""
    requests: list[tuple[str, int]]
    """As `Inputs` has them, from the workspace's root."""
    machine: str = field(default_factory=socket.gethostname)
    recipe: str = ""
    """Its digest. A later run of the same one is a refresh."""
    version: str = ""
    entries: list[str] = field(default_factory=list)
    """As `Inputs` has them. A refresh frees those that it no longer uses."""
    copies: list[str] = field(default_factory=list)
    """Those among them that only copy the tokens."""
    earlier: list[Superseded] = field(default_factory=list)
    """The latest first."""
    overdue: list[str] = field(default_factory=list)
    """What a refresh would have freed, but for a live run."""
    result: dict[str, Any] | None = None
    """What a run that begins in the same way may return at once."""

    @classmethod
    def of(cls, workspace: Workspace, output: str, inputs: Inputs, *names: str) -> "LatestRun":
        requests = [(str(path.relative_to(workspace.root)), n) for path, n in inputs.requests]
        used = sorted({*inputs.keys, *names})
        entries, copies = sorted(inputs.entries), sorted(inputs.copies)
        return cls(output, used, sorted(requests), entries=entries, copies=copies)

    @classmethod
    def load(cls, workspace: Workspace, output: str) -> "LatestRun | None":
        with suppress(ValueError, TypeError):
            return cls(
                **orjson.loads(Notes(workspace, _LATEST).read(_path(workspace, output).name))
            )
        return None

    def notes(self, version: str, reports: str) -> list[str]:
        """What it left beside its entries and this record, from the workspace's root."""
        inputs = f"history/{digest_bytes(os.fsencode(self.output))}"
        return [inputs, f"{inputs}.settings", f"{_TRAILS}/{version}", f"reports/{reports}"]

    def save(self, workspace: Workspace) -> None:
        name = _path(workspace, self.output).name
        Notes(workspace, _LATEST).write(name, orjson.dumps(self))

    @property
    def is_deleted(self) -> bool:
        """Only the machine that wrote a folder can tell. An unmounted disk lacks its parent too."""
        is_here = self.machine == socket.gethostname() and not is_bucket(self.output)
        return is_here and Path(self.output).parent.is_dir() and not Path(self.output).exists()


def latest_runs(workspace: Workspace) -> Iterator[LatestRun]:
    """Of the outputs that still exist."""
    notes = Notes(workspace, _LATEST)
    for name in notes.times():
        with suppress(ValueError, TypeError):
            if not (run := LatestRun(**orjson.loads(notes.read(name)))).is_deleted:
                yield run


def names_in_use(workspace: Workspace) -> set[str]:
    runs = latest_runs(workspace)
    return {name for run in runs for name in (_path(workspace, run.output).name, *run.names)}


def forget_runs(workspace: Workspace, before: float, spared: Container[str] = ()) -> None:
    """Reports, settings and trails hold text that runs removed, so they go with the entries."""
    for folder in ("history", "reports"):
        for path in Path(str(workspace.root), folder).glob("*"):
            with suppress(FileNotFoundError):
                is_old = _OUR_NAME.fullmatch(path.name) and path.stat().st_mtime < before
                if is_old and path.stem not in spared:
                    remove(path)
    # The lists of what runs used hold no text, and stay: they guard the LLM answers.
    for name, written in (trails := Notes(workspace, _TRAILS)).times().items():
        if written < before and name not in spared:
            trails.delete(name)


def _path(workspace: Workspace, output: str) -> Path:
    return workspace.root / "history" / digest_bytes(os.fsencode(output))
