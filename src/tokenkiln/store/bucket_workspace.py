"""A workspace in a bucket, for machines that share no file system."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.base.errors import TransientError
from tokenkiln.store.bucket import ABSENT, Bucket, Conflict, Stored, bucket_at
from tokenkiln.store.leases import LAPSE_SECONDS, Lease
from tokenkiln.store.mirrors import trim_mirror
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import RECORD, Entry, Workspace, entry_at, own_runs

USED = ".used"
MARKED_EVERY_SECONDS = 3600
"""An entry's time of last use is this coarse, which saves a write for most look-ups."""
_TRANSFERS = 8


@dataclass(frozen=True)
class BucketWorkspace(Workspace):
    """`root` is this machine's mirror. An entry is cache/STAGE/KEY/DIGEST/FILES, and its record.

    The record is written last, and only if it is absent. Two runs may both build a job, and then
    both go on with the entry whose record came first.
    """

    url: str

    @property
    def address(self) -> str:
        return self.url

    @property
    def bucket(self) -> Bucket:
        return bucket_at(self.url)

    @contextmanager
    def in_use(self, output: str) -> Iterator[None]:
        self.bucket.names()  # fails if the bucket is out of reach
        with super().in_use(output):
            marker = f"runs/{own_runs.get()[-1]}"
            self.bucket.write(f"{marker}/begun", b"")
            try:
                with Lease(self.bucket, f"{marker}/alive"):
                    yield
            finally:
                with suppress(TransientError):
                    self.bucket.delete(f"{marker}/begun")

    def runs(self) -> tuple[float, dict[str, float], list[str]]:
        """The server's time; when each live run began; and the objects that dead ones left."""
        probe = f"{uuid.uuid4().hex}/now"
        self.bucket.write(f"runs/{probe}", b"")
        listed = self.bucket.list("runs")
        self.bucket.delete(f"runs/{probe}")
        now, times = listed.pop(probe).modified, dict[str, list[float]]()
        for name, stored in listed.items():
            times.setdefault(name.partition("/")[0], []).append(stored.modified)
        live = {
            run: min(stamps) for run, stamps in times.items() if now - max(stamps) < LAPSE_SECONDS
        }
        return now, live, [f"runs/{name}" for name in listed if name.partition("/")[0] not in live]

    def has_other_runs(self) -> bool:
        return bool(self.runs()[1].keys() - own_runs.get())

    def lookup(self, job: Job) -> Entry | None:
        return self._find(job)[0]

    def hollow(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            folder = _folder(job)
            record = self._record(folder)
            if record and not record.get("hollow") and not self.has_other_runs():
                self.bucket.write(f"{folder}/{RECORD}", orjson.dumps(record | {"hollow": True}))
                names = [f"{folder}/{record['digest']}/{name}" for name in record["checksums"]]
                self.bucket.delete(*names)
                for name in names:
                    Path(str(self.root / name)).unlink(missing_ok=True)

    def _find(self, job: Job) -> tuple[Entry | None, str]:
        """The entry if it is whole, and the tag of whatever record is there."""
        folder = _folder(job)
        listed = self.bucket.list(folder)
        if RECORD not in listed:
            return None, ABSENT
        record, tag = self._record(folder), listed[RECORD].tag
        try:
            entry = entry_at(
                self.entry_path(job) / record["digest"], record["facts"], record["checksums"]
            )
            is_whole = job.may_be_hollow if record.get("hollow") else _is_whole(record, listed)
        except (LookupError, TypeError, ValueError):
            return None, tag
        if not (is_whole and entry.digest == record["digest"] and job.holds(entry.facts)):
            return None, tag
        if time.time() - listed.get(USED, listed[RECORD]).modified > MARKED_EVERY_SECONDS:
            self.bucket.write(f"{folder}/{USED}", b"")
        return entry, tag

    def _record(self, folder: str) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(record := orjson.loads(self.bucket.read(f"{folder}/{RECORD}")), dict):
                return record
        return {}

    def _commit(self, job: Job, draft: Entry, record: dict[str, Any]) -> Entry:
        folder, (found, tag) = _folder(job), self._find(job)
        if found:
            return found
        files = f"{folder}/{draft.digest}"
        with ThreadPoolExecutor(_TRANSFERS) as threads:
            list(
                threads.map(
                    lambda n: self.bucket.upload(draft.path / n, f"{files}/{n}"), draft.checksums
                )
            )
        tags = {name: stored.content for name, stored in self.bucket.list(files).items()}
        try:
            self.bucket.write_if(f"{folder}/{RECORD}", orjson.dumps(record | {"tags": tags}), tag)
        except Conflict:
            if not (found := self.lookup(job)):
                raise TransientError(f"Another run is changing {self.url}/{folder}.") from None
            return found
        for name in draft.checksums:  # the next job may well be on this machine
            copy = Path(str(self.root / files / name))
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.replace(draft.path / name, copy)
        trim_mirror(self.url, draft.size)
        return entry_at(self.root / files, draft.facts, draft.checksums)


def _folder(job: Job) -> str:
    return f"cache/{job.name}/{job.key}"


def _is_whole(record: dict[str, Any], listed: dict[str, Stored]) -> bool:
    stored = {name: listed.get(f"{record['digest']}/{name}") for name in record["checksums"]}
    return all(
        info and info.size == record["checksums"][name][0] and info.content == record["tags"][name]
        for name, info in stored.items()
    )
