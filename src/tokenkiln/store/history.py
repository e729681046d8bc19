"""What the workspace keeps of an output's last run: its inputs, its settings and its report."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenkiln.store.files import digest_bytes, digest_json, read_json, remove, write_json
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Workspace

_LOAD, _NAMES = "load", "file names"
_OUR_NAME = re.compile(r"[0-9a-f]{32}(\.settings)?")


class Inputs:
    """For each stage, the digests that each of its arguments had. It never decides a cache hit."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[str, set[str]]] = {}

    def note(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            arguments = self._seen.setdefault(job.name, {})
            for name, digest in job.inputs.items():
                arguments.setdefault(name, set()).add(digest)
            if job.name == _LOAD and "files" in job.arguments:
                arguments.setdefault(_NAMES, set()).update(f.name for f in job.arguments["files"])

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


def forget_runs(workspace: Workspace, before: float) -> None:
    """Reports and settings hold text that their runs removed, so they go with the entries."""
    for folder in ("history", "reports"):
        for path in Path(str(workspace.root), folder).glob("*"):
            with suppress(FileNotFoundError):
                if _OUR_NAME.fullmatch(path.name) and path.stat().st_mtime < before:
                    remove(path)


def _path(workspace: Workspace, output: str) -> Path:
    return workspace.root / "history" / digest_bytes(os.fsencode(output))
